"""The server's TOML config file: its schema, and how it is read."""
