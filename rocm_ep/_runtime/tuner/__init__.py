"""Times the ways to compute each GEMM on the device, and keeps the fastest that is right."""
