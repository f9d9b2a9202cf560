"""Emitters: module to output file."""
