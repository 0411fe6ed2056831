import subprocess
from contextlib import ExitStack

import pytest

from tests.building import build_once
from tests.harness import need
from tests.sandbox.machines import ALLOW_ALL, PROGRAMS, Machine, MachineServer

THIS_MACHINE = Machine()


@pytest.fixture(scope="session")
def older_kernel(tmp_path_factory):
    """The path of programs/older_kernel.c, compiled."""

    def build(directory):
        source, output = PROGRAMS / "older_kernel.c", directory / "older_kernel.so"
        subprocess.run([need("cc"), "-shared", "-fPIC", "-o", output, source, "-ldl"], check=True)

    return build_once(tmp_path_factory, "older-kernel", build) / "older_kernel.so"


@pytest.fixture
def serve_on(older_kernel):
    """Starts servers for this test alone, as `serve_on(Machine(abi=4), config)`."""
    with ExitStack() as stack:

        def start(machine=THIS_MACHINE, config=ALLOW_ALL, **options):
            server = MachineServer(config, machine, older_kernel, **options)
            stack.callback(server.close)
            return server.start()

        yield start
