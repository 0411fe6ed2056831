"""Finding the lines of output that match a pattern."""
