"""Metrics and submission files."""
