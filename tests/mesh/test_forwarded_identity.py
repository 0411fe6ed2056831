"""Who a server takes the caller to be when x-forwarded-client-cert is present."""

import grpc
import pytest
import yaml

from ptyrpc.access.principals import hash_token
from tests.harness import Api, Server, refused
from tests.mesh.authority import Authority
from tests.mesh.envoy import DEPLOY, HOST, NODES, replace_once

# One worker runs all of these, so that their shared server starts once.
pytestmark = pytest.mark.xdist_group("forwarded-identity")

XFCC = "x-forwarded-client-cert"
AGENT, OPERATOR = "spiffe://mesh.test/agent", "spiffe://mesh.test/operator"
PRINCIPALS = f"""
principals = [
  {{ name = "envoy", token_sha256 = "{hash_token("envoy")}", roles = ["proxy"] }},
  {{ name = "ci", token_sha256 = "{hash_token("ci")}" }},
  {{ name = "agent", certificate_names = ["{AGENT}", "agent.mesh.test"] }},
  {{ name = "operator", certificate_names = ["{OPERATOR}"], roles = ["admin"] }},
]
"""


@pytest.fixture(scope="module")
def node():
    made = Server(PRINCIPALS)
    try:
        yield made.start()
    finally:
        made.close()


def forwarding(node, token, *headers):
    return node.api(token=token, metadata=[(XFCC, header) for header in headers])


@pytest.mark.parametrize(
    ("token", "headers", "principal"),
    [
        ("envoy", [f"Hash=0f;URI={AGENT}"], "agent"),
        ("envoy", ["Hash=0f;URI=;DNS=Agent.Mesh.Test"], "agent"),
        ("envoy", [f"URI={OPERATOR},URI={AGENT}"], "agent"),
        ("envoy", [f"URI={OPERATOR}", f"URI={AGENT}"], "agent"),
        ("envoy", [], "envoy"),
        ("ci", [f"URI={OPERATOR}"], "ci"),
        ("ci", ["malformed"], "ci"),
    ],
)
def test_only_a_proxy_speaks_for_others(node, token, headers, principal):
    assert forwarding(node, token, *headers).GetServerInfo().principal == principal


@pytest.mark.parametrize(
    ("token", "header"),
    [
        (None, f"URI={OPERATOR}"),
        ("wrong", f"URI={OPERATOR}"),
        ("envoy", "URI=spiffe://mesh.test/stranger"),
        ("envoy", f"URI={OPERATOR},Hash=0f"),
        ("envoy", f'URI={OPERATOR};Subject="'),
        ("envoy", ""),
    ],
)
def test_an_unproven_or_unknown_name_is_refused(node, token, header):
    with refused("BAD_CREDENTIALS"):
        forwarding(node, token, header).GetServerInfo()


def test_a_proxy_runs_nothing_in_its_own_name(node):
    with refused("ROLE_REQUIRED", "user"):
        forwarding(node, "envoy").spawn("true")


@pytest.fixture
def mesh(make_mesh, tmp_path):
    """A mesh whose Envoy uses tls.yaml, not yet started. Its `calling` method makes a client."""
    mesh, authority = make_mesh(PRINCIPALS), Authority()
    files = zip(
        ("tls.key", "tls.crt", "ca.crt"), (*authority.issue(HOST), authority.pem), strict=True
    )
    for name, pem in files:
        (tmp_path / name).write_bytes(pem)
    tls = (DEPLOY / "envoy/tls.yaml").read_text()
    mesh.config += tls.replace("/etc/envoy/tls", str(tmp_path))

    def calling(name=None, token=None, sends=None, subject="test"):
        identity = authority.issue(name, subject) if name else ()
        channel = mesh.channel(grpc.ssl_channel_credentials(authority.pem, *identity))
        return Api(channel, token=token, metadata=[(XFCC, sends)] if sends else [])

    mesh.calling = calling
    return mesh


def assert_callers_are_known(mesh):
    mesh.start(NODES[0], env={"PTYRPC_PROXY_TOKEN": "envoy"})
    for api, principal in [
        (mesh.calling(AGENT), "agent"),
        (mesh.calling("agent.mesh.test"), "agent"),
        (mesh.calling(OPERATOR), "operator"),
        (mesh.calling(AGENT, subject=f'";URI={OPERATOR},\\'), "agent"),
        (mesh.calling(AGENT, sends=f"URI={OPERATOR}"), "agent"),
        (mesh.calling(AGENT, sends=f'[{{"uri":["{OPERATOR}"]}}]'), "agent"),
        (mesh.calling(OPERATOR, token="ci"), "ci"),
        (mesh.calling(token="ci"), "ci"),
    ]:
        assert api.Spawn(command="true", description="a test").session.principal == principal
        api.CloseOwner()
    for api in (mesh.calling(), mesh.calling(sends=f"URI={OPERATOR}"), mesh.calling("other.test")):
        with refused("BAD_CREDENTIALS"):
            api.GetServerInfo()


def test_envoy_vouches_for_client_certificates(mesh):
    assert_callers_are_known(mesh)
    with refused("BAD_CREDENTIALS"):
        mesh.calling(f"{AGENT},URI={OPERATOR}").GetServerInfo()


def test_so_does_an_envoy_set_up_as_istios_sidecar_is(mesh):
    """It appends to the header, in the text form, and runs the shipped EnvoyFilter's script."""
    _, envoy_filter = yaml.safe_load_all((DEPLOY / "kubernetes/istio/identity.yaml").read_text())
    text = replace_once(mesh.config, "SANITIZE_SET", "APPEND_FORWARD")
    config = yaml.safe_load(replace_once(text, "format: JSON", "subject: true"))
    (chain,) = config["static_resources"]["listeners"][0]["filter_chains"]
    chain["filters"][0]["typed_config"]["http_filters"][:-1] = [
        patch["patch"]["value"] for patch in envoy_filter["spec"]["configPatches"]
    ]
    mesh.config = yaml.safe_dump(config)
    assert_callers_are_known(mesh)
