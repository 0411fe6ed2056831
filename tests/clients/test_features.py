"""Each SDK's check that the server has the features that a program needs."""

import asyncio
from contextlib import ExitStack, closing
from functools import partial

import pytest

from ptyrpc import __version__
from ptyrpc.client import AsyncClient, Client, FailedPreconditionError, InvalidArgumentError
from tests.clients.driving import Driver, SdkError
from tests.clients.lossy_proxy import LossyProxy
from tests.clients.test_go import programs  # noqa: F401 (a fixture)
from tests.clients.test_typescript import project  # noqa: F401 (a fixture)
from tests.harness import need

# The first test in Go or TypeScript may have to build that SDK.
pytestmark = pytest.mark.timeout(600)

SDKS = [
    "blocking",
    "asyncio",
    pytest.param("typescript", marks=pytest.mark.xdist_group("typescript")),
    pytest.param("go", marks=pytest.mark.xdist_group("go")),
]


def require_in_python(call, *names):
    """Make the call, and raise its refusal in the form that the drivers report."""
    try:
        assert call(*names) is None
    except FailedPreconditionError as error:
        raise SdkError(error.code.value[0], error.reason, error.message, error.metadata) from None


def require_in_driver(driver, *names):
    driver.send(call=0, features=names)
    if error := driver.receive(0).get("error"):
        raise SdkError(**error)


@pytest.fixture(params=SDKS)
def connect(request):
    """Connects one SDK's client to an address, and returns its function for requiring features."""

    def connect(address):
        if request.param == "blocking":
            return partial(require_in_python, stack.enter_context(Client(address)).require_features)
        if request.param == "asyncio":
            run, client = stack.enter_context(asyncio.Runner()).run, AsyncClient(address)
            stack.callback(lambda: run(client.close()))
            return partial(require_in_python, lambda *names: run(client.require_features(*names)))
        if request.param == "go":
            command = [request.getfixturevalue("programs") / "driver"]
        else:
            command = [need("node"), request.getfixturevalue("project") / "driver.mjs"]
        driver = stack.enter_context(closing(Driver(command, {"address": address}, {})))
        return partial(require_in_driver, driver)

    with ExitStack() as stack:
        yield connect


def test_features_that_the_server_lists_pass(server, connect):
    require = connect(server.address)
    require("features")
    require()


def test_the_first_missing_feature_is_named(server, connect):
    require = connect(server.address)
    with pytest.raises(SdkError) as caught:
        require("features", "teleport", "levitate")
    error = caught.value
    assert (error.code, error.reason) == ("FAILED_PRECONDITION", "SERVER_TOO_OLD")
    assert error.metadata == {"feature": "teleport"}
    assert str(error) == (
        f'the server (version {__version__}) lacks the feature "teleport"; '
        "restart or upgrade the server"
    )


def test_every_check_asks_the_clients_own_node(serve, connect):
    with closing(LossyProxy({"a": serve(args=["--node", "a"])})) as proxy:
        require = connect(proxy.address)
        require("features")
        require("features")
    asked = [(call.method, call.node) for call in proxy.calls]
    assert asked == [("GetServerInfo", None), ("GetServerInfo", "a")]


def test_a_list_in_place_of_separate_names_is_refused(server):
    with Client(server.address) as client, pytest.raises(InvalidArgumentError, match="separate"):
        client.require_features(["features"])
