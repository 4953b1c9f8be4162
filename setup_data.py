"""The same as `spanqa setup_data`. Run it with --help for the options."""

from spanqa.commands import main

if __name__ == "__main__":
    main("setup_data")
