"""Confining a command with namespaces, Landlock and seccomp."""
