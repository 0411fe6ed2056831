"""The settings that gRPC needs in a client command."""

import os


def configure_grpc() -> None:
    """Set the variables that gRPC reads when it is imported. Call this before importing the SDK.

    Without them gRPC would log to stderr, and its fork handlers would interfere with starting a
    local server.
    """
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
