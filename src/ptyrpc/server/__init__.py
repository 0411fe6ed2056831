"""The gRPC server. Start at `methods.py`, which says how each method is handled."""

import os

# gRPC reads these variables when it is first imported, and the operator's hooks may import it while
# the settings load. So they are set here, ahead of every module of the server. gRPC's fork handlers
# disturb the start of any subprocess, and its own log lines are not JSON.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
