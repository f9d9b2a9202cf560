"""Integration with other build systems."""
