"""Background terminal sessions over gRPC."""

__version__ = "0.1.0"
