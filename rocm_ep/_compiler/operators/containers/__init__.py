"""Sequences and optionals of tensors."""
