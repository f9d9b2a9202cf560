"""Runs shaders before and after each pass, and compares what they write."""
