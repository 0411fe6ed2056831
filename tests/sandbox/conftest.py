import subprocess
from contextlib import ExitStack

import pytest

from ptyrpc.sandbox.guarantees import GUARANTEES
from tests.building import build_once
from tests.harness import need
from tests.sandbox.machines import ALLOW_ALL, PROGRAMS, Machine, MachineServer, Workspace, profile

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


def _shared(machine, older_kernel):
    config = ALLOW_ALL + profile("work", extends="workspace", tolerate=[*GUARANTEES])
    server = MachineServer(config, machine, older_kernel)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture(scope="session")
def with_namespaces(older_kernel):
    """A shared server. Its profile `work` is `workspace` with every gap tolerated."""
    yield from _shared(Machine(), older_kernel)


@pytest.fixture(scope="session")
def without_namespaces(older_kernel):
    """The same, where namespaces are refused."""
    yield from _shared(Machine(namespaces=False), older_kernel)


@pytest.fixture
def strong(with_namespaces):
    """A `Workspace` on the shared server that has namespaces."""
    with Workspace(with_namespaces) as workspace:
        yield workspace


@pytest.fixture
def weak(without_namespaces):
    with Workspace(without_namespaces) as workspace:
        yield workspace


@pytest.fixture(params=["strong", "weak"])
def either(request):
    return request.getfixturevalue(request.param)
