"""Training recipes that need more than one command."""
