"""The Kubernetes manifests build, fit their schemas and agree with each other. No cluster runs."""

import functools
import subprocess
import tomllib

import jsonschema
import kubernetes_validate
import pytest
import yaml

from ptyrpc import __version__
from ptyrpc.config.units import parse_seconds
from tests.harness import ROOT, need
from tests.mesh.envoy import DEPLOY, NODES

# One worker runs all of these, so that each overlay is built once.
pytestmark = pytest.mark.xdist_group("manifests")

OLDEST_KUBERNETES = "1.29"


@functools.cache
def build(overlay):
    """The overlay's objects, by kind and name."""
    command = [need("kustomize"), "build", DEPLOY / "kubernetes" / overlay]
    built = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (built.returncode, built.stderr) == (0, "")
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(built.stdout)}


def is_istio(manifest):
    return ".istio.io/" in manifest["apiVersion"]


def closed(schema):
    """The schema, refusing the unknown fields that a cluster would drop without a word."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            return {"additionalProperties": False} | schema
    return schema


@pytest.mark.parametrize("overlay", ["envoy", "istio"])
def test_kubernetes_objects_fit_their_schemas(overlay):
    manifests = [manifest for manifest in build(overlay).values() if not is_istio(manifest)]
    assert {"StatefulSet", "Service", "ConfigMap"} <= {manifest["kind"] for manifest in manifests}
    for manifest in manifests:
        kubernetes_validate.validate(manifest, OLDEST_KUBERNETES, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifests[0] | {"typo": 1}, OLDEST_KUBERNETES, strict=True)


def test_istio_objects_fit_their_schemas():
    definitions = ROOT / ".tools/istio-crds.yaml"
    if not definitions.exists():
        pytest.skip("Istio's schemas are not installed; run `make deploy-tools`")
    specs = [crd["spec"] for crd in yaml.load_all(definitions.read_text(), yaml.CSafeLoader)]
    schemas = {
        (f"{spec['group']}/{version['name']}", spec["names"]["kind"]): version["schema"]
        for spec in specs
        for version in spec["versions"]
    }
    manifests = list(filter(is_istio, build("istio").values()))
    assert len(manifests) == 5
    for manifest in manifests:
        schema = schemas[manifest["apiVersion"], manifest["kind"]]["openAPIV3Schema"]
        validator = jsonschema.Draft4Validator(closed(schema["properties"]["spec"]))
        validator.validate(manifest["spec"])
        assert not validator.is_valid(manifest["spec"] | {"typo": 1})


@pytest.mark.parametrize("overlay", ["envoy", "istio"])
def test_the_pod_agrees_with_the_servers_config(overlay):
    objects = build(overlay)
    config = tomllib.loads(objects["ConfigMap", "ptyrpc"]["data"]["config.toml"])["server"]
    nodes = objects["StatefulSet", "ptyrpc"]["spec"]
    pod = nodes["template"]["spec"]
    container = pod["containers"][0]

    assert nodes["replicas"] <= len(NODES)
    assert objects["Service", nodes["serviceName"]]["spec"]["publishNotReadyAddresses"]
    assert pod["terminationGracePeriodSeconds"] > parse_seconds(config["drain_timeout"])
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["image"].endswith(f":{__version__}")
    port = int(config["listen"][0].rpartition(":")[2])
    for probe in ("liveness", "readiness"):
        assert container[f"{probe}Probe"]["grpc"] == {"port": port, "service": probe}
    claims = {claim["metadata"]["name"] for claim in nodes["volumeClaimTemplates"]}
    lasting = tuple(m["mountPath"] for m in container["volumeMounts"] if m["name"] in claims)
    assert config["state_dir"].startswith(lasting)


@pytest.mark.parametrize("overlay", ["envoy", "istio"])
def test_commands_can_write_nowhere_that_counts_as_ephemeral_storage(overlay):
    nodes = build(overlay)["StatefulSet", "ptyrpc"]["spec"]
    pod = nodes["template"]["spec"]
    container = pod["containers"][0]
    claims = {claim["metadata"]["name"] for claim in nodes["volumeClaimTemplates"]}
    claims |= {volume["name"] for volume in pod["volumes"] if "ephemeral" in volume}
    writable = {
        m["mountPath"]: m["name"] for m in container["volumeMounts"] if not m.get("readOnly")
    }

    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert set(writable) == {"/home/ptyrpc", "/tmp", "/var/lib/ptyrpc", "/workspace"}
    assert set(writable.values()) <= claims


def test_istio_routes_each_node_to_itself_alone_and_retries_nothing():
    objects = build("istio")
    *named, unknown, hashed = objects["VirtualService", "ptyrpc"]["spec"]["http"]
    for node, rule in zip(NODES, named, strict=True):
        assert rule["match"] == [{"headers": {"ptyrpc-node": {"exact": node}}}]
        (destination,) = (route["destination"] for route in rule["route"])
        assert objects["Service", destination["host"]]["spec"]["publishNotReadyAddresses"]
        subsets = objects["DestinationRule", destination["host"]]["spec"]["subsets"]
        (subset,) = (subset for subset in subsets if subset["name"] == destination["subset"])
        assert subset["labels"] == {"statefulset.kubernetes.io/pod-name": node}
    assert "route" not in unknown
    assert all(rule["retries"] == {"attempts": 0} for rule in (*named, hashed))
