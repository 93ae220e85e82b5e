"""Turns a schedule into kernel sources, and into the integer program that launches them."""
