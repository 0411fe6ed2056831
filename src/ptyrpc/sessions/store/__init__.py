"""The server's files in the state directory."""
