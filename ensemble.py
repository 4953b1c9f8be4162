"""The same as `spanqa ensemble`. Run it with --help for the options."""

from spanqa.commands import main

if __name__ == "__main__":
    main("ensemble")
