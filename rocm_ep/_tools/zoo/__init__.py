"""Real models: where each comes from, a real input for it, and how to read its output."""
