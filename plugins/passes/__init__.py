"""The built-in passes, one plugin each."""
