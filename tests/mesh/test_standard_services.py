"""Both versions of reflection and the list of health statuses, as grpcurl sees them."""

import hashlib
import json
import subprocess

import pytest

from tests.harness import need

REFLECTION = [f"grpc.reflection.{version}.ServerReflection" for version in ("v1", "v1alpha")]
TOKEN = "authorization: Bearer s3cret"
ADMIN = f"""
[[principals]]
name = "operator"
token_sha256 = "{hashlib.sha256(b"s3cret").hexdigest()}"
roles = ["admin"]
"""


def grpcurl(server, *words, flags=()):
    command = [need("grpcurl"), "-plaintext", *flags, server.address.replace(":", "://", 1), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("service", REFLECTION)
def test_reflection_lists_both_of_its_versions(server, service):
    done = grpcurl(server, f"{service}/ServerReflectionInfo", flags=["-d", '{"list_services": ""}'])
    assert done.returncode == 0, done.stderr
    names = {each["name"] for each in json.loads(done.stdout)["list_services_response"]["service"]}
    assert {*REFLECTION, "ptyrpc.v1.PtyService", "grpc.health.v1.Health"} <= names


def test_every_listed_service_can_be_described(server):
    done = grpcurl(server, "describe")
    assert done.returncode == 0, done.stderr
    assert "stream .grpc.reflection.v1.ServerReflectionRequest" in done.stdout


def test_health_is_listed_without_credentials_and_reflection_needs_them(serve):
    server = serve(ADMIN)
    assert "Unauthenticated" in grpcurl(server, "list").stderr

    def statuses():
        # Only grpcurl's own use of reflection gets the token.
        done = grpcurl(server, "grpc.health.v1.Health/List", flags=["-reflect-header", TOKEN])
        assert done.returncode == 0, done.stderr
        return {name: each["status"] for name, each in json.loads(done.stdout)["statuses"].items()}

    readiness = ["", "readiness", "ptyrpc.v1.PtyService"]
    assert statuses() == dict.fromkeys(["liveness", *readiness], "SERVING")
    api = server.api(token="s3cret")
    session_id = api.spawn("cat")
    api.Drain()
    assert statuses() == {"liveness": "SERVING"} | dict.fromkeys(readiness, "NOT_SERVING")
    api.Kill(id=session_id)
    assert server.process.wait(60) == 0
