"""Parsing requests: every field is checked here, and refused by name and limit."""
