"""Walks a graph: to say which nodes we can run, and to turn them into primitives."""
