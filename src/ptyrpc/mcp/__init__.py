"""The Model Context Protocol server behind `ptyrpc mcp`, which offers sessions to agents."""
