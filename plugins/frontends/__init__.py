"""Front ends: source to module."""
