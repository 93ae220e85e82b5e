"""Compares a device with the CPU on a model, and narrows a difference down to the fewest nodes that show it."""
