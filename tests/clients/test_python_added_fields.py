"""The Python SDK meets the same tests of the added fields as the other SDKs."""

from contextlib import contextmanager

import pytest

from ptyrpc.client import Client, PtyrpcError, Until
from ptyrpc.v1 import pty_service_pb2
from tests.clients.driving import SdkError
from tests.clients.sdk_suite import AddedFields

# The first test may have to install the last release.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("python-added-fields")]


@contextmanager
def as_sdk_error():
    try:
        yield
    except PtyrpcError as error:
        raise SdkError(error.code.value[0], error.reason, error.message, error.metadata) from None


class Notices:
    def __init__(self, stream):
        self.leave = stream.close
        self._stream = stream

    @as_sdk_error()
    def __next__(self):
        return pty_service_pb2.WatchResponse(exit=next(self._stream))


class PythonDriver:
    """Gives a `Client` the gRPC names and messages that the other SDKs' drivers have."""

    def __init__(self, client):
        self.GetServerInfo = client.server_info
        self.CloseOwner = as_sdk_error()(client.close_owner)
        self._client = client

    @as_sdk_error()
    def Spawn(self, command, args=(), wait=None, **options):
        until = None if wait is None else Until(**wait)
        return self._client.spawn(command, *args, wait=until, **options)

    @as_sdk_error()
    def Write(self, text, wait, **where):
        return self._client.write(where["id"], text, wait=Until(**wait))

    @as_sdk_error()
    def Wait(self, wait=None, **where):
        result = self._client.wait(where["id"], Until(**wait or {}))
        return pty_service_pb2.WaitResponse(result=result)

    @as_sdk_error()
    def Read(self, **options):
        return self._client.read(options.pop("id"), **options)

    def Watch(self, notices, lease):
        return Notices(self._client.notices(lease=lease))


class TestPython(AddedFields):
    @pytest.fixture
    def connect(self, cleanups):
        def connect(address, **options):
            return PythonDriver(cleanups.enter_context(Client(address, **options)))

        return connect
