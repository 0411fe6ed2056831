"""Each figure is a ratio to its floor, the two taken in turn in one run."""
