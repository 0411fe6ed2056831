"""The calls that only Linux has. No other package uses prctl or reads /proc."""
