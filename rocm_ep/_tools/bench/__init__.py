"""Times rocm-ep beside the peers that are installed."""
