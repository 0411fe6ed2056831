from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.mesh.envoy")

from tests.mesh.envoy import Mesh  # noqa: E402


@pytest.fixture
def make_mesh(tmp_path):
    """Makes a mesh for this test alone, not yet started."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Mesh(tmp_path, *args, **options))
