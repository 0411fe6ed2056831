"""Connecting a session to the user's own terminal, or to a pipeline."""
