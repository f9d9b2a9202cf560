"""Expands globs and permutations into jobs."""
