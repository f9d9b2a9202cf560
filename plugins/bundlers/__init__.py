"""Bundlers: files that are generated from all outputs."""
