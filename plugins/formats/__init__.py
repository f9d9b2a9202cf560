"""Module formats: codec, optimizer and validator."""
