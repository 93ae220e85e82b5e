"""What both hosts share: providers, partitioning, the self-test, the tuner, profiling and compiled models."""
