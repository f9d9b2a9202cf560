"""Derives the inputs of an entry point from its reflection, and runs it on a device."""
