"""What one session may touch: a profile, with its paths filled in for that session."""

from typing import Literal

from msgspec import Struct

Network = Literal["none", "rules", "open"]


class KernelSupport(Struct, frozen=True, kw_only=True):
    """What this machine lets a process do to confine itself. `probe_kernel` finds it out."""

    # Whether user, mount and network namespaces work, and if they do not, the error.
    namespaces: bool = False
    namespace_error: str = ""
    # Landlock's version, which is 0 if there is no Landlock.
    landlock_abi: int = 0
    seccomp: bool = False
    # Whether RLIMIT_NPROC counts the processes of one user namespace. It never limits root.
    process_limit: bool = False


class Confinement(Struct, kw_only=True):
    """The server makes this from a profile, and the keeper's child applies it before the exec.

    Paths are absolute. They may lead through symbolic links, and need not exist. Where one lies
    inside another the inner one decides. For the same path, the strictest list decides.
    """

    write: list[str]
    protect: list[str]
    hide: list[str]
    network: Network
    processes: int | None = None
    # These stay readable even inside what is hidden, or under /tmp or /run. The project is one.
    read: list[str] = []
    # The server's state directory, config, hooks and TLS keys, which are hidden as well.
    server_files: list[str] = []
    server_sockets: list[str] = []
    # The guarantees that may be missing. If any other is missing, the command does not start.
    tolerate: list[str] = []
    kernel: KernelSupport = KernelSupport()
