"""The error analysis that `spanqa report` writes."""
