"""The few primitives that every operator lowers to, and the scalar expressions inside them."""
