"""`ptyrpc mcp`: sessions as tools for coding agents."""
