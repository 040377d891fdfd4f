"""Benchmarks. Nothing is imported here: an engine's process must hold that engine alone."""
