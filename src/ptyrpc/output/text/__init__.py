"""Turning raw output into clean text, which is the lines as a person would read them."""
