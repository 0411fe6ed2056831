"""Stubs generated from proto/ptyrpc/v1 by `make stubs`."""
