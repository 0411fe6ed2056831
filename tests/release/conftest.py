import pytest

from tests.release.versions import install_release


@pytest.fixture(scope="session")
def release():
    """The last release, installed from git history."""
    return install_release()
