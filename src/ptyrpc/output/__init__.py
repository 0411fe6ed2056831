"""A session's output: the log on disk, its line index, clean text and search."""
