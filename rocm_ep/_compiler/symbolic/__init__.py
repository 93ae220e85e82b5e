"""Integers that are known only at run time: sizes, and the indices of a kernel's loops."""
