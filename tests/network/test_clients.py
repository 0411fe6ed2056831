"""Real package managers and git, which fetch from indexes on the server's loopback."""

import io
import json
import ssl
import subprocess
import tarfile
import zipfile
from importlib.resources import files

import pytest

from tests.certificates import Authority
from tests.harness import need
from tests.network.origin import serving
from tests.network.support import LOOPBACK_CONFIG, PYTHON, StubbedServer, run

pytestmark = pytest.mark.xdist_group("network clients")


@pytest.fixture(scope="module")
def server():
    shared = StubbedServer(LOOPBACK_CONFIG)
    try:
        yield shared.start()
    finally:
        shared.close()


def assert_fetched_through_the_proxy(server, result, destination):
    assert result.session.exit.code == 0, result.text
    decisions = {entry[:2] for entry in server.decisions(result.session.id)}
    assert decisions == {(destination, "allow")}


def test_pip_installs_into_a_virtualenv(server, api, origin):
    (index := origin.directory / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(index / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        info = "greeting-1.0.dist-info"
        wheel.writestr("greeting.py", "print('installed')")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    # A copy of this pip saves the seconds that installing one into the virtualenv would take.
    subprocess.run(["cp", "-a", str(files("pip")), server.project], check=True)
    options = f"--isolated --disable-pip-version-check -qi {origin.url('/simple', '127.0.0.1')}"
    result = run(
        api,
        f"{PYTHON} -m venv --without-pip venv && "
        f"PIP_CONFIG_FILE=/dev/null venv/bin/python -m pip install {options} greeting && "
        "venv/bin/python -m greeting",
    )
    assert_fetched_through_the_proxy(server, result, f"127.0.0.1:{origin.port}")
    assert result.text.endswith("installed\n")


def test_npm_installs_a_package(server, api, origin):
    manifest = {"name": "greeting", "version": "1.0.0"}
    with tarfile.open(origin.directory / "greeting.tgz", "w:gz") as package:
        for name, text in ("package.json", json.dumps(manifest)), ("index.js", "console.log(42)"):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    version = manifest | {"dist": {"tarball": origin.url("/greeting.tgz", "127.0.0.1")}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (origin.directory / "greeting").write_text(json.dumps(listing))
    options = f"--no-audit --no-update-notifier --registry {origin.url('/', '127.0.0.1')}"
    result = run(
        api,
        f"echo {{}} >package.json && {need('npm')} install {options} greeting && "
        f"{need('node')} node_modules/greeting",
    )
    assert_fetched_through_the_proxy(server, result, f"127.0.0.1:{origin.port}")
    assert result.text.endswith("42\n")


def test_git_clones_over_https_and_shows_a_denial(server, api, tmp_path):
    authority = Authority()
    (server.project / "ca.pem").write_bytes(authority.pem)
    (tmp_path / "key.pem").write_bytes(b"".join(authority.issue("origin.test")))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "key.pem")
    commit = "git -c user.name=a -c user.email=a@b commit -qm first --allow-empty"
    script = f"git init -q && {commit} && git update-server-info"
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    with serving(tmp_path, tls) as origin:
        clone = f"GIT_SSL_CAINFO=$PWD/ca.pem git clone -q https://%s:{origin.port}/.git"
        result = run(api, f"{clone % 'origin.test'} copy && git -C copy log --format=%s")
        denied = run(api, f"{clone % 'denied.test'} other")
    assert_fetched_through_the_proxy(server, result, f"origin.test:{origin.port}")
    assert result.text == "first\n"
    assert "403" in denied.text
    assert denied.denials == [f"denied.test:{origin.port}"]
