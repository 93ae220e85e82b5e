"""Decides which tensors share a kernel, and which reach memory."""
