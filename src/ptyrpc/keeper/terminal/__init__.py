"""The parts of a keeper that only a session with a terminal has: its input and its screen."""
