"""What a sandbox promises, and which of those promises this machine cannot keep."""

import os
from typing import NamedTuple

from ptyrpc.errors import Reason, Refusal
from ptyrpc.linux.landlock import SCOPE_ABI, UNIX_SOCKET_ABI
from ptyrpc.sandbox.confinement import Confinement
from ptyrpc.sandbox.layout import Layout
from ptyrpc.sandbox.paths import PathResolver, is_within
from ptyrpc.text import quoted

# What a confined command cannot do, by the name of each guarantee.
GUARANTEES = {
    "files": "write outside its writable paths, read what is hidden, use another session's "
    "terminal, or gain privileges",
    "protect": "change, replace or move what is protected",
    "server": "read or change the server's files, or connect to its socket",
    "network": "reach the network in any way that its profile does not give",
    "sockets": "connect to a Unix socket outside its session",
    "signals": "signal, trace or limit a process outside its session",
    "processes": "run more processes than its limit",
}

_ALLOW_NAMESPACES = (
    "allow unprivileged user namespaces (on Ubuntu install the AppArmor profile from deploy/, and "
    "in a container use a seccomp profile that permits unshare and mount)"
)


class Gap(NamedTuple):
    """Why a guarantee does not hold, and what would make it hold."""

    cause: str
    remedy: str


def require_guarantees(confinement: Confinement, layout: Layout | None = None) -> list[str]:
    """Return the guarantees that are missing and tolerated. Refuse if any other is missing."""
    missing = missing_guarantees(confinement, layout)
    if refused := [name for name in missing if name not in confinement.tolerate]:
        reasons = " ".join(
            f"`{name}` is missing because {missing[name].cause}; {missing[name].remedy}."
            for name in refused
        )
        raise Refusal(
            Reason.SANDBOX_UNAVAILABLE,
            f"this machine cannot enforce the sandbox: {reasons} To run without a guarantee, "
            "list it under `tolerate` in the profile",
            missing=",".join(refused),
        )
    return [*missing]


def missing_guarantees(confinement: Confinement, layout: Layout | None = None) -> dict[str, Gap]:
    """Return each guarantee that would not hold for this confinement, with its `kernel`."""
    kernel = confinement.kernel
    if not kernel.seccomp:
        cause = "seccomp filters do not work here"
        gap = Gap(cause, "use a 64-bit Python on x86_64 or aarch64, and a kernel with seccomp")
        return dict.fromkeys(GUARANTEES, gap)
    gaps = {}
    if layout or not kernel.namespaces or _may_create_server_file(confinement):
        gaps = _gaps_of_paths(confinement, layout or Layout(confinement))
    # Without namespaces, an older kernel's sandbox has no named Unix sockets at all.
    if kernel.landlock_abi < UNIX_SOCKET_ABI and kernel.namespaces:
        gaps["sockets"] = _old_landlock(kernel.landlock_abi, UNIX_SOCKET_ABI, "7.1")
    if kernel.landlock_abi < SCOPE_ABI:
        gaps["signals"] = _old_landlock(kernel.landlock_abi, SCOPE_ABI, "6.12")
    if confinement.processes and kernel.namespaces and not kernel.process_limit:
        cause = "the kernel cannot limit root's processes, or any one session's before Linux 5.14"
        gaps["processes"] = Gap(cause, "run the server as an ordinary user")
    if not kernel.landlock_abi:
        remedy = "use Linux 5.13 or later, with `landlock` in the `lsm=` boot parameter"
        gap = Gap("the kernel has no Landlock", remedy)
        gaps |= dict.fromkeys(["files", "protect", "server"], gap)
    return {name: gaps[name] for name in GUARANTEES if name in gaps}


def _may_create_server_file(confinement: Confinement) -> bool:
    """This quick test saves most spawns from working out their layout twice."""
    resolver = PathResolver()
    writable = [resolver.resolve(path).path for path in confinement.write]
    return any(
        is_within(step, directory)
        for path in confinement.server_files + confinement.server_sockets
        if not os.path.exists(path)
        for step in resolver.resolve(path).steps
        for directory in writable
    )


def _gaps_of_paths(confinement: Confinement, layout: Layout) -> dict[str, Gap]:
    gaps = {} if confinement.kernel.namespaces else _gaps_without_namespaces(confinement, layout)
    for path, _ in layout.within_writable(layout.server):
        if not layout.modes[path]:
            cause = f"{quoted(path, 500)} does not exist, and the command could create it"
            gaps.setdefault("server", Gap(cause, "create it, or move it out of what is writable"))
    return gaps


def _gaps_without_namespaces(confinement: Confinement, layout: Layout) -> dict[str, Gap]:
    limits = {}
    for name, paths in (
        ("files", layout.hidden),
        ("protect", layout.protected),
        ("server", layout.server),
    ):
        if exposed := layout.within_writable(paths):
            path = quoted(exposed[0].path, 500)
            limits[name] = f"Landlock cannot restrict {path} inside a writable directory"
    if confinement.network == "rules":
        limits["network"] = "Landlock cannot allow the proxy's port on one address only"
    if confinement.processes:
        limits["processes"] = "the kernel cannot count one session's processes"
    refusal = f"namespaces are refused here ({confinement.kernel.namespace_error})"
    return {
        name: Gap(f"{refusal}, and without them {limit}", _ALLOW_NAMESPACES)
        for name, limit in limits.items()
    }


def _old_landlock(abi: int, needed: int, linux: str) -> Gap:
    cause = f"it needs version {needed} of Landlock, and the kernel has {abi or 'none'}"
    return Gap(cause, f"use Linux {linux} or later")
