"""Addresses, tokens and TLS, from options and from the environment."""

import hashlib
import os
import shutil
import subprocess

import pytest

from ptyrpc.addresses import default_address, unix_path
from tests.certificates import Authority
from tests.clients.driving import environment, fails
from tests.clients.sdk_suite.fixtures import Fixtures
from tests.harness import seconds

PRINCIPALS = f"""
[[principals]]
name = "operator"
token_sha256 = "{hashlib.sha256(b"s3cret").hexdigest()}"
roles = ["admin"]

[[principals]]
name = "agent"
certificate_names = ["spiffe://test/agent"]
"""


class Settings(Fixtures):
    @pytest.fixture
    def pems(self, tmp_path):
        authority = Authority()
        contents = {"ca": authority.pem, "other_ca": Authority("another").pem}
        contents["server_key"], contents["server"] = authority.issue("127.0.0.1")
        contents["key"], contents["cert"] = authority.issue("spiffe://test/agent")
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content)
        return {name: tmp_path / name for name in contents}

    @pytest.fixture
    def serve_tls(self, serve, pems):
        table = f'[tls]\ncert = "{pems["server"]}"\nkey = "{pems["server_key"]}"\n'
        return lambda more="": serve(table + more + PRINCIPALS, listen="127.0.0.1:0")

    def test_token_over_tls(self, serve_tls, pems, connect):
        address = serve_tls().address
        env = {"PTYRPC_ADDRESS": address, "PTYRPC_TOKEN": "s3cret\n", "PTYRPC_OWNER": "from-env"}
        sdk = connect(env=env | {"PTYRPC_TLS": 1, "SSL_CERT_FILE": pems["ca"]})
        session = sdk.Spawn(command="cat").session
        assert (session.principal, session.owner) == ("operator", "from-env")

        with fails("UNAUTHENTICATED", "BAD_CREDENTIALS"):
            connect(env=env, tlsCa=pems["ca"], token="wrong").List()
        with fails("UNAVAILABLE") as caught:
            connect(env=env | {"PTYRPC_TLS_CA": pems["other_ca"]}, retryMs=0).List()
        assert "certificate" in str(caught.value)

        with fails("PERMISSION_DENIED", "ROLE_REQUIRED"):
            sdk.ListAsks()
        assert sdk.Drain(timeout=seconds(90)).running_sessions == 1

    def test_client_certificate(self, serve_tls, pems, connect):
        address = serve_tls(f'client_ca = "{pems["ca"]}"').address
        by_options = connect(address, tlsCa=pems["ca"], tlsCert=pems["cert"], tlsKey=pems["key"])
        env = {f"PTYRPC_TLS_{name.upper()}": pems[name] for name in ("ca", "cert", "key")}
        for sdk in (by_options, connect(address, env)):
            assert sdk.GetServerInfo().principal == "agent"

    def test_tls_is_not_used_on_a_unix_socket(self, server, pems, connect):
        sdk = connect(server.address, {"PTYRPC_TLS": 1}, tlsCa=pems["ca"], retryMs=0)
        assert sdk.GetServerInfo().principal == "local"

    def test_default_address_is_the_servers(self, server, api, connect, monkeypatch, cleanups):
        root = server.root / api.owner
        cleanups.callback(shutil.rmtree, root)
        unset = {"HOME": root / "home", "XDG_RUNTIME_DIR": "", "XDG_STATE_HOME": ""}
        for variables in (
            {"XDG_RUNTIME_DIR": root / "r é%41?#", "XDG_STATE_HOME": root / "unused"},
            {"XDG_RUNTIME_DIR": "relative", "XDG_STATE_HOME": root / "state"},
            {"XDG_RUNTIME_DIR": root / ("long" * 30)},
            {},
        ):
            with monkeypatch.context() as patch:
                for name, value in (unset | variables).items():
                    patch.setenv(name, str(value))
                path = unix_path(default_address())
                sdk = connect(retryMs=0)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.symlink(unix_path(server.address), path)
            cleanups.callback(path.unlink)
            assert sdk.GetServerInfo().principal == "local"

    @pytest.mark.parametrize(
        ("variables", "words"),
        [
            ({"PTYRPC_ADDRESS": "localhost"}, "is not an address"),
            ({"PTYRPC_ADDRESS": "http://localhost:1"}, "is not an address"),
            ({"PTYRPC_ADDRESS": "unix:/" + "x" * 107}, "longer than 107 bytes"),
            ({"PTYRPC_OWNER": "é"}, "owner must be printable ASCII"),
            ({"PTYRPC_TOKEN": "s3cret\nmore"}, "token must be printable ASCII"),
            ({"PTYRPC_TLS": "maybe"}, "PTYRPC_TLS must be 1 or 0"),
            ({"PTYRPC_TLS_CA": "absent.pem"}, "cannot read the TLS CA"),
            ({"PTYRPC_TLS_CA": __file__}, "holds no PEM"),
            ({"PTYRPC_TLS_CERT": "cert"}, "must be given together"),
        ],
    )
    def test_a_bad_setting_is_named_before_any_call(self, driver, pems, variables, words):
        done = subprocess.run(
            [*driver, "{}"],
            cwd=pems["cert"].parent,
            env=environment(**{"PTYRPC_ADDRESS": "localhost:1"} | variables),
            input="",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1
        assert words in done.stderr
        assert "s3cret" not in done.stderr
