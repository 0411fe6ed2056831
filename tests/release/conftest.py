import pytest

pytest.register_assert_rewrite("tests.release.servers")

from tests.release.versions import install_release  # noqa: E402


@pytest.fixture(scope="session")
def release():
    """The last release, installed from git history."""
    return install_release()
