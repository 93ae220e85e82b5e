"""A module for each file of kernels/ that has a skeleton: it writes the hooks, and picks the parameters."""
