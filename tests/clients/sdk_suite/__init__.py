"""What the SDKs promise. Each language's test file subclasses one of the two suites."""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{name}" for name in ("added_fields", "added_methods", "calls", "completion")),
    *(f"{__name__}.{name}" for name in ("control", "notices", "outages", "proxies", "routing")),
    f"{__name__}.settings",
)

from tests.clients.sdk_suite.added_fields import AddedFields  # noqa: E402
from tests.clients.sdk_suite.added_methods import AddedMethods  # noqa: E402
from tests.clients.sdk_suite.calls import Calls  # noqa: E402
from tests.clients.sdk_suite.completion import Completion  # noqa: E402
from tests.clients.sdk_suite.control import Control  # noqa: E402
from tests.clients.sdk_suite.notices import Notices  # noqa: E402
from tests.clients.sdk_suite.outages import Outages  # noqa: E402
from tests.clients.sdk_suite.proxies import Proxies  # noqa: E402
from tests.clients.sdk_suite.routing import Routing  # noqa: E402
from tests.clients.sdk_suite.settings import Settings  # noqa: E402


class Additions(AddedFields, AddedMethods, Completion, Control):
    """All that came after the first release. It needs the fixture `driver`, a driver's command."""


class Suite(Additions, Calls, Notices, Outages, Proxies, Routing, Settings):
    """For TypeScript and Go. It also needs the fixture `example`, the example's command."""
