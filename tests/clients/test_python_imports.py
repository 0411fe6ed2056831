"""Every command imports the SDK, so that import must load only what a call needs."""

import sys

from tests.clients.driving import run

PROGRAM = """
import sys, grpc
before = set(sys.modules)
from ptyrpc.client import Client
print(*set(sys.modules) - before)
"""


def test_the_sdk_loads_no_library_but_grpc_and_protobuf_and_no_server_code():
    loaded = [name.split(".") for name in run(sys.executable, "-c", PROGRAM).split()]
    libraries = {parts[0] for parts in loaded} - sys.stdlib_module_names
    assert libraries <= {"ptyrpc", "grpc", "google"}
    subpackages = {parts[1] for parts in loaded if parts[0] == "ptyrpc" and len(parts) > 2}
    assert subpackages == {"client", "v1"}
