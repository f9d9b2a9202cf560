"""Shared test harness, devices and generators."""
