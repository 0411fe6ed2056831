"""Confining this process, which is about to execute a session's command.

Any step that fails raises, so the command starts with all of its confinement or not at all.
"""

import errno
import os
import resource
from contextlib import suppress
from typing import NamedTuple

from msgspec import msgpack

from ptyrpc.errors import Reason, Refusal, exhausted, shortage
from ptyrpc.linux.landlock import landlock_abi
from ptyrpc.linux.namespaces import drop_privileges, unshare
from ptyrpc.linux.seccomp import install_filter
from ptyrpc.linux.socket_diag import open_diag
from ptyrpc.sandbox.confinement import Confinement, KernelSupport
from ptyrpc.sandbox.guarantees import missing_guarantees, require_guarantees
from ptyrpc.sandbox.landlock_rules import restrict_beside_mounts, restrict_without_mounts
from ptyrpc.sandbox.layout import COVERED, Layout, View
from ptyrpc.sandbox.mount_tree import TERMINAL, build_mounts, mounted_views
from ptyrpc.sandbox.network import set_up_network, without_proxy_settings
from ptyrpc.sandbox.paths import parent_of
from ptyrpc.sandbox.syscall_filter import filter_for
from ptyrpc.text import quoted

# The directories that a sandbox replaces, although its command may need something in them.
_REPLACED = ("/tmp/", "/run/", "/var/run/")
_PATH_MAX = 4096


class Confined(NamedTuple):
    """What the command and its keeper need from a sandbox that has been entered."""

    env: dict[str, str]
    # The descriptors of `NetworkSetup.sockets`.
    network: list[int]
    # With namespaces, the descriptors and the mounts for the keeper's `MountGuard`. Without them,
    # the listener, if there is one, and the views for its `CallBroker`.
    descriptors: list[int]
    views: dict[str, View]
    # The paths to hide that do not exist yet.
    absent: list[str]


def confine(
    confinement: Confinement, command: str, env: dict[str, str], spare_tmp: str
) -> Confined:
    """Enter the sandbox. The process is in its workdir, and has the command's stdio.

    Without namespaces, `spare_tmp` is made and becomes the command's temporary directory.
    """
    try:
        places = [os.getcwd(), command, env.get("HOME", ""), *env.get("PATH", "").split(":")]
        runtime_dirs = [variables.get("XDG_RUNTIME_DIR", "") for variables in (os.environ, env)]
        layout = Layout(confinement, _under(_REPLACED, places), _under(("/",), runtime_dirs))
        require_guarantees(confinement, layout)
        if layout.view_of(places[0]) == "hide":
            raise _hidden_workdir(places[0])
        if confinement.network != "open":
            env = without_proxy_settings(env)
        if confinement.kernel.namespaces:
            return _confine_with_namespaces(confinement, layout, env)
        return _confine_without_namespaces(confinement, layout, env, spare_tmp)
    except OSError as error:
        raise _failure(error) from None


def warm_up_sandbox() -> None:
    """Run the parts of `confine` that change nothing, while nobody is waiting for this process.

    A forked process copies each page that it first writes to, and Python writes to all it uses.
    """
    example = Confinement(
        write=["/var/tmp"],
        protect=["/var/tmp/absent"],
        hide=["/etc/passwd", "/absent"],
        network="none",
        kernel=KernelSupport(namespaces=True, seccomp=True, landlock_abi=landlock_abi()),
    )
    example = msgpack.decode(msgpack.encode(example), type=Confinement)
    with suppress(OSError, Refusal):
        layout = Layout(example, _under(_REPLACED, ["/tmp/absent"]))
        missing_guarantees(example, layout)
        mounted_views(layout)
        open_diag().close()


def _confine_with_namespaces(
    confinement: Confinement, layout: Layout, env: dict[str, str]
) -> Confined:
    own_network = confinement.network != "open"
    workdir, identity = os.getcwd(), os.stat(".")
    try:
        unshare(network=own_network)
    except OSError as error:
        raise exhausted("namespaces") if error.errno == errno.ENOSPC else error from None
    network = set_up_network(confinement.network, own_namespace=own_network)
    build_mounts(layout, os.ttyname(0) if os.isatty(0) else None)
    _reopen_devices()
    _enter_workdir(workdir, identity, layout)
    guard = [os.open(path, os.O_RDONLY) for path in ("/proc/self/mountinfo", "/proc/self/ns/mnt")]
    guard.append(os.open("/", os.O_PATH))

    if confinement.processes and confinement.kernel.process_limit:
        _limit_processes(confinement.processes)
    drop_privileges()
    if abi := confinement.kernel.landlock_abi:
        restrict_beside_mounts(layout, abi)
    _filter_calls(confinement, layout)

    # A project that is /tmp itself leaves only /dev/shm private.
    is_private = layout.views.get(os.path.realpath("/tmp")) == "private"
    env = _with_temporary(env, "/tmp" if is_private else "/dev/shm") | network.env
    restricted = {
        path: view
        for path, view in mounted_views(layout).items()
        if view == "hide" or layout.view_of(parent_of(path)) == "write"
    }
    return Confined(
        env, [sock.detach() for sock in network.sockets], guard, restricted, layout.absent
    )


def _confine_without_namespaces(
    confinement: Confinement, layout: Layout, env: dict[str, str], temporary: str
) -> Confined:
    os.mkdir(temporary, 0o700)
    temporary = os.path.realpath(temporary)
    network = set_up_network(confinement.network, own_namespace=False)
    drop_privileges()
    if abi := confinement.kernel.landlock_abi:
        terminal = 0 if os.isatty(0) else None
        restrict_without_mounts(layout, abi, temporary, terminal, network.proxy_port)
    try:
        listener = _filter_calls(confinement, layout, broker=True)
    except OSError as error:
        # A process has at most one listener, and some container runtimes have taken that place.
        if error.errno != errno.EBUSY:
            raise
        listener = _filter_calls(confinement, layout)
    env = _with_temporary(env, temporary) | network.env
    sockets = [sock.detach() for sock in network.sockets]
    return Confined(env, sockets, listener, layout.views | {temporary: "write"}, [])


def _filter_calls(confinement: Confinement, layout: Layout, *, broker: bool = False) -> list[int]:
    """Install the seccomp filter, and return its listener if it has one."""
    if not confinement.kernel.seccomp:
        return []
    program = filter_for(confinement, unix_sockets=not layout.refuses_unix_sockets, broker=broker)
    listener = install_filter(program, listener=broker)
    return [listener] if broker else []


def _reopen_devices() -> None:
    """The stdio was opened on the old, writable mounts, where root could `fchmod` /dev/null."""
    if os.isatty(0):
        path, numbers = TERMINAL, [0, 1, 2]
    elif os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        path, numbers = os.devnull, [0]
    else:
        return
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
    if not os.path.samestat(os.fstat(0), os.fstat(descriptor)):
        raise OSError(errno.ENODEV, "it is not the session's terminal", path)
    for number in numbers:
        os.dup2(descriptor, number)
    os.close(descriptor)


def _enter_workdir(path: str, identity: os.stat_result, layout: Layout) -> None:
    """The directory that the process is in lies beneath the new mounts, so enter it again."""
    try:
        os.chdir(path)
    except FileNotFoundError:
        raise _hidden_workdir(path) from None
    if layout.views.get(path) not in COVERED and not os.path.samestat(identity, os.stat(".")):
        why = f"workdir {quoted(path, 500)} was replaced while the sandbox was being set up"
        raise Refusal(Reason.BAD_WORKDIR, why)


def _limit_processes(count: int) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    count = count if hard == resource.RLIM_INFINITY else min(count, hard)
    resource.setrlimit(resource.RLIMIT_NPROC, (count, count))


def _with_temporary(env: dict[str, str], path: str) -> dict[str, str]:
    return (
        env | {name: path for name in ("TMP", "TEMP", "TEMPDIR") if name in env} | {"TMPDIR": path}
    )


def _under(prefixes: tuple[str, ...], paths: list[str]) -> list[str]:
    return [path for path in paths if path.startswith(prefixes) and len(path) < _PATH_MAX]


def _hidden_workdir(path: str) -> Refusal:
    why = (
        f"workdir {quoted(path, 500)} is hidden in the sandbox; choose another, or another profile"
    )
    return Refusal(Reason.BAD_WORKDIR, why)


def _failure(error: OSError) -> Refusal:
    where = f" at {quoted(os.fsdecode(error.filename), 500)}" if error.filename else ""
    return shortage(error) or Refusal(
        Reason.SANDBOX_UNAVAILABLE,
        f"cannot set up the sandbox{where} ({error.strerror}), so the command was not started; "
        "run `ptyrpc sandbox check`, and restart the server if the machine's settings have changed",
    )
