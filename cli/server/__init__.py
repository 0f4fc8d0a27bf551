"""The HTTP server of the `serve` command."""
