"""Plans: what the compiler hands to a provider library."""
