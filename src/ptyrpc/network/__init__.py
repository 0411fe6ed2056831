"""The network of confined sessions: the proxy that leads out, and the ports that lead in."""
