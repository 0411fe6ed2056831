"""The gRPC server: servicers, interceptors, and their assembly."""

import os

# Set before gRPC loads. Its fork handlers upset the start of any subprocess, and are only of
# use to a child that goes on using gRPC.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
