"""Runs the benchmark that docs/performance.md describes."""
