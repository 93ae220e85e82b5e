"""Chooses an algorithm for each primitive, for one target. `select.py` lists the choices."""
