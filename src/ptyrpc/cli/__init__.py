"""The `ptyrpc` command."""
