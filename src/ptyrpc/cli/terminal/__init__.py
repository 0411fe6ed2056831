"""Joining a session to the caller's own terminal, or to a pipeline."""
