"""The subcommands of `ptyrpc`, one in each file. `ptyrpc.cli.main` registers them.

A command function's docstring is its `--help` text. Every run imports all of these modules, so they
import slow packages (gRPC, protobuf, asyncio, rich) and the SDK only inside their functions.
"""
