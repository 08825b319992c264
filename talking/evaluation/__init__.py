"""Metrics and reports on rendered video."""
