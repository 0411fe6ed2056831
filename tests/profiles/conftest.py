import uuid

import pytest

from tests.access.configs import permissions
from tests.harness import Server

_CONFIG = '[server]\nproject_from_caller = true\n[sandbox]\ndefault = "workspace"\n' + permissions(
    "allow * *", "deny network *", "allow network 127.0.0.1:*"
)


@pytest.fixture(scope="session")
def workspace_server():
    """A shared server whose default is `workspace`, and whose proxy reaches only loopback."""
    shared = Server(_CONFIG)
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def agent(workspace_server, project):
    """A client of that server whose sessions have `project` as theirs, unless they name another."""
    client = workspace_server.api(owner=f"test-{uuid.uuid4().hex[:8]}")
    spawn = client.Spawn
    client.Spawn = lambda **fields: spawn(**{"project": str(project)} | fields)
    yield client
    client.CloseOwner()
    client.channel.close()
