"""What every layer needs: errors, targets, paths, the disk cache and child processes."""
