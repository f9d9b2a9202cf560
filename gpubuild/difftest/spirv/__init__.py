"""Analyzes and instruments SPIR-V on raw words, independently of the IR writer under test."""
