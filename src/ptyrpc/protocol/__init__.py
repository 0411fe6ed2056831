"""What the server and the keepers share: their messages, and the files that both use."""
