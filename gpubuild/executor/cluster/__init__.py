"""Runs tasks on the workers of a Dask scheduler."""
