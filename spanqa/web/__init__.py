"""The web page of `spanqa serve`."""
