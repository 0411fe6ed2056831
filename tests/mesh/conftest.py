from contextlib import ExitStack

import pytest

from tests.mesh.envoy import Mesh


@pytest.fixture
def make_mesh(tmp_path):
    """Makes a mesh for this test alone, not yet started."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Mesh(tmp_path, *args, **options))
