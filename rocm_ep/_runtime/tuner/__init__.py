"""Times the ways to compute each matrix product on the device, and keeps the fastest that is right."""
