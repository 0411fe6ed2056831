"""The server's TOML config: its schema, and reading it as people really save it."""
