"""The Python SDK meets the same tests of the added fields and methods as the other SDKs."""

import sys

import pytest

from tests.clients.driving import DRIVERS
from tests.clients.sdk_suite import Additions

# The first test may have to install the last release.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("python-added-fields")]


@pytest.fixture
def driver():
    return [sys.executable, DRIVERS / "driver.py"]


class TestPython(Additions):
    pass
