"""Writes each stage of a compile as text. docs/architecture.md explains the notation."""
