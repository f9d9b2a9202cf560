"""Runs modules on real drivers. This package needs the `check` extra."""
