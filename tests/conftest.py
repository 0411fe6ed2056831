import compileall
import os
import signal
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import settings

# Tests start subprocesses while gRPC is loaded, and gRPC's fork handlers can break those starts.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "NONE"
pytest.register_assert_rewrite("tests.harness", "tests.mesh.envoy", "tests.release.servers")

from tests.forking import ForkServer  # noqa: E402
from tests.harness import ROOT, Server, server_environment  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Every worker collects all the tests and starts a server, so more than this gain little.
MOST_WORKERS = 12


@pytest.fixture(scope="session")
def server():
    """A server with the default config. The tests of one worker share it, each as its own owner."""
    shared = Server(env={"API_KEY": "the server's secret"})
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def api(server):
    """A client of the shared server, under a new owner whose sessions end with the test."""
    client = server.api(owner=f"test-{uuid.uuid4().hex[:8]}")
    yield client
    client.CloseOwner()
    client.channel.close()


@pytest.fixture
def make_server():
    """Makes servers for this test alone, not yet started; see `Server` for the arguments."""
    with ExitStack() as stack:

        def make(*args, **options):
            made = Server(*args, **options)
            stack.callback(made.close)
            return made

        yield make


@pytest.fixture
def serve(make_server):
    """Like `make_server`, but it also starts the server."""
    return lambda *args, **options: make_server(*args, **options).start()


def is_worker(config):
    """Whether this is one of pytest-xdist's workers, and not the process that the user started."""
    return hasattr(config, "workerinput")


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork", action="store_true", help="start every server as a user would, which is slower"
    )


def pytest_configure(config):
    # The tests start hundreds of Python processes. Where PYTHONDONTWRITEBYTECODE is set, as in many
    # containers, each of them would otherwise compile the package again.
    if not is_worker(config):
        compileall.compile_dir(ROOT / "src", quiet=2)


def pytest_xdist_auto_num_workers():
    """Two workers for each core, so that a core has work while one test waits for real time."""
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None  # pytest-xdist reads that itself.
    return min(2 * len(os.sched_getaffinity(0)), MOST_WORKERS)


def pytest_collection_modifyitems(config, items):
    """In a parallel run, start with the long tests, so that no worker is left to finish alone.

    A test counts as long if a `timeout` mark gives it more time than the others have.
    """

    def is_long(item):
        mark = item.get_closest_marker("timeout")
        return bool(mark and mark.args) and mark.args[0] > float(config.getini("timeout"))

    if is_worker(config):
        items.sort(key=is_long, reverse=True)


@pytest.fixture(scope="session", autouse=True)
def _default_signals_for_children():
    """Make the programs that tests start respond to signals, however pytest was started.

    A program inherits the signals that its parent ignores or blocks. `nohup` ignores SIGHUP, and
    a script's `&` ignores SIGINT and SIGQUIT. A handler is not inherited, so each ignored signal
    gets a handler that does nothing: pytest still survives it, and its children start afresh.
    """
    # Python ignores these two by itself, and `subprocess` restores them in every child.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture(scope="session", autouse=True)
def _fork_server(_default_signals_for_children, pytestconfig, tmp_path_factory):
    """Lets `Server` start its processes by a fork. See `tests.forking`."""
    if pytestconfig.option.no_fork:
        yield
        return
    Server.fork_server = ForkServer(server_environment(), tmp_path_factory.mktemp("parsed"))
    yield
    Server.fork_server.close()


def pytest_sessionfinish(session):
    if is_worker(session.config):
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nCI allows no skipped test", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
