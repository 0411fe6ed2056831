"""What the TypeScript and Go clients both promise. Each language's test file subclasses `Suite`."""

import pytest

_MODULES = "added_fields", "calls", "notices", "outages", "proxies", "routing", "settings"
pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in _MODULES))

from tests.clients.sdk_suite.added_fields import AddedFields  # noqa: E402
from tests.clients.sdk_suite.calls import Calls  # noqa: E402
from tests.clients.sdk_suite.notices import Notices  # noqa: E402
from tests.clients.sdk_suite.outages import Outages  # noqa: E402
from tests.clients.sdk_suite.proxies import Proxies  # noqa: E402
from tests.clients.sdk_suite.routing import Routing  # noqa: E402
from tests.clients.sdk_suite.settings import Settings  # noqa: E402


class Suite(AddedFields, Calls, Notices, Outages, Proxies, Routing, Settings):
    """It needs two fixtures, `driver` and `example`: the commands that run those programs."""
