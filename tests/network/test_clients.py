"""A real client that speaks TLS through the proxy. tests/profiles has the package managers."""

import ssl
import subprocess

from tests.certificates import Authority
from tests.network.origin import serving
from tests.network.support import run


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
    decisions = {entry[:2] for entry in server.decisions(result.session.id)}
    assert decisions == {(f"origin.test:{origin.port}", "allow")}
    assert result.text == "first\n"
    assert "403" in denied.text
    assert denied.denials == [f"denied.test:{origin.port}"]
