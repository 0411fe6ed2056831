"""Rendering output with the emulator, in a process that the launcher forks for one wait."""
