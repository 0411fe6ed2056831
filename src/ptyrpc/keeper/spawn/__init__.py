"""Starting a session's command."""
