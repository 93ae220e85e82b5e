"""Says what would run where, and why, with no device and no compiler."""
