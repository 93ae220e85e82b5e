"""Checks an installation, from the driver up to each family of kernels, and says how to fix what is wrong."""
