"""The language server: compiles unsaved buffers with their project's settings."""
