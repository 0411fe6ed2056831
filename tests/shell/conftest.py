import pytest

from tests.shell.support import Shell


@pytest.fixture(params=["bash", "zsh"])
def program(request):
    return request.param


@pytest.fixture
def shell(api, program, tmp_path):
    """A new shell session of each kind, in an empty directory."""
    return Shell(api, program, workdir=str(tmp_path))
