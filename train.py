"""The same as `spanqa train`. Run it with --help for the options."""

from spanqa.commands import main

if __name__ == "__main__":
    main("train")
