"""The `rocm-ep` command, and the tools behind its subcommands."""
