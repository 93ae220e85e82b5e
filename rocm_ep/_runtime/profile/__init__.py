"""Records where a session's time goes, and writes it as a Chrome trace."""
