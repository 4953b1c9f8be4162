"""The same as `spanqa test`. Run it with --help for the options."""

from spanqa.commands import main

if __name__ == "__main__":
    main("test")
