"""How a keeper lends the sockets of a confined session's network to the server.

The server connects to `NETWORK_SOCKET_FILE` in the session's directory. The keeper at once sends
one byte, which carries the sockets that `set_up_network` made. After that, each byte from the
server is an address family. The keeper answers it with one byte, which carries up to `BATCH` new
TCP sockets of that family from inside the session's network, or none if it cannot make any.
"""

NETWORK_SOCKET_FILE = "network.sock"
BATCH = 8
