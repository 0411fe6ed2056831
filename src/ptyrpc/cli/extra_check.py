"""The check that an optional dependency is installed before a command needs it."""

from importlib.util import find_spec

from ptyrpc.cli.diagnostics import CommandError


def require_extra(module: str, command: str, extra: str) -> None:
    """Fail `command` with advice to install the package's `extra`, unless `module` is present."""
    if not find_spec(module):
        raise CommandError(
            f"{command} needs an extra; install it with: pip install 'ptyrpc[{extra}]'"
        )
