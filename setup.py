"""Packaging only: the metadata is in pyproject.toml."""

import sys

# In the CS224N starter, running this file with no command, or with flags alone, prepared the data.
if len(sys.argv) == 1 or sys.argv[1].startswith("--"):
    sys.exit("To prepare the data, run `python setup_data.py`. To install, run `pip install .`.")

from setuptools import setup

setup()
