"""The `agree-decode` command-line interface: a thin layer over the Python API."""
