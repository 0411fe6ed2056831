"""The processes that run sessions apart from the server: the launcher and its keepers."""
