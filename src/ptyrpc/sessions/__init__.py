"""The server's side of sessions: starting, finding, following and removing them."""
