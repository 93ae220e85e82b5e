"""Reads AMD's machine code: what each kernel uses, and how many of its waves fit. It needs no GPU."""
