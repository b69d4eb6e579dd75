"""What a fit's draws say about pairs and about new nodes."""
