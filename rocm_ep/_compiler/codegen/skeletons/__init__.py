"""Generates each kind of primitive's launches: the hooks and the parameters of its skeleton in kernels/."""
