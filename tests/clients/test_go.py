"""The Go client, used from a module outside the checkout as its README says."""

import re
import shlex
import shutil

import pytest

from tests.building import build_once
from tests.clients.driving import DRIVERS, run
from tests.clients.sdk_suite import Suite
from tests.harness import ROOT, need

MODULE = "github.com/ptyrpc/ptyrpc/clients/go"

# The first test may have to download and compile gRPC. One worker runs all the tests, so that the
# other workers do not stand idle while it builds.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("go")]


def build_programs(root):
    """Compile the driver and the examples into `root/bin`."""
    go = need("go")
    copy = shutil.copytree(ROOT / "clients/go", root / "copy")
    project = shutil.copytree(copy / "examples", root / "project")
    (project / "driver").mkdir()
    shutil.copy(DRIVERS / "driver.go", project / "driver")
    shutil.copy(copy / "go.sum", project)  # With this, Go need not ask a checksum database.
    run(go, "mod", "init", "example.com/project", cwd=project)
    run(go, "mod", "edit", f"-require={MODULE}@v0.0.0", f"-replace={MODULE}={copy}", cwd=project)
    run(go, "mod", "tidy", cwd=project)
    run(go, "build", "-o", f"{root}/bin/", "./...", cwd=project)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build_once(tmp_path_factory, "go", build_programs) / "bin"


@pytest.fixture
def driver(programs):
    return [programs / "driver"]


@pytest.fixture
def example(programs):
    return [programs / "prompt"]


class TestGo(Suite):
    pass


def test_the_readmes_steps_in_the_order_written(tmp_path, server, api):
    need("go")
    checkout = ROOT / "clients/go"
    start = (checkout / "README.md").read_text().partition("\n## ")[0]
    shutil.copy(checkout / "go.sum", tmp_path)  # With this, Go need not ask a checksum database.
    variables = {"PTYRPC_ADDRESS": server.address, "PTYRPC_OWNER": api.owner}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", start, re.DOTALL):
        if language == "go":
            (tmp_path / "main.go").write_text(block)
        else:
            commands = block.replace("/path/to/ptyrpc", shlex.quote(str(ROOT)))
            printed = run("sh", "-ec", commands, cwd=tmp_path, **variables)
    assert printed == "a\nb\nexit code 0\n"
