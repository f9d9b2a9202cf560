"""Runs tasks. A remote cache wraps a cluster, which wraps the local workers; see `factory`.

The modules for local execution import little, so that workers start while the engine loads.
"""
