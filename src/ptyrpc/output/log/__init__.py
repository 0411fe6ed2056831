"""The log on disk, which holds a session's raw output and an index of its lines."""
