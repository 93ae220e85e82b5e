"""Turns kernel source into code objects: worker processes and the disk cache."""
