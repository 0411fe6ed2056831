"""The check that an optional dependency is installed before a command needs it.

The advice never asks an installer for `ptyrpc[EXTRA]` alone. The installer would look that name up
in a public index, where this project is not published.
"""

import json
import re
import shlex
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ptyrpc.cli.diagnostics import CommandError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_FOR_AN_EXTRA = re.compile(
    r"""(?P<package>(?P<name>[\w.-]+).*?) *; *extra == ['"](?P<extra>\w+)."""
)
_EXTRAS_FOR_USERS = ("mcp", "viewer", "console", "tracing")


def require_extra(module: str, command: str, extra: str) -> None:
    """Fail `command` with advice to install the package's `extra`, unless `module` is present."""
    if find_spec(module):
        return
    from importlib.metadata import distributions

    if ours := next(iter(distributions(name="ptyrpc")), None):
        advice = _with_uv_tool(ours, extra) or _adding(list(_packages(ours)[extra].values()), ours)
    else:  # It runs from a source tree.
        advice = _adding([module], None)
    raise CommandError(f"{command} needs the {extra} extra; install it with: {shlex.join(advice)}")


def _adding(packages: list[str], ours: "Distribution | None") -> list[str]:
    """Return the command that adds packages to this environment, with the tool that manages it."""
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return ["pipx", "inject", Path(sys.prefix).name, *packages]
    if ours and (ours.read_text("INSTALLER") or "").strip() == "uv":
        return ["uv", "pip", "install", "--python", sys.executable, *packages]
    return [sys.executable, "-m", "pip", "install", *packages]


def _with_uv_tool(ours: "Distribution", extra: str) -> list[str]:
    """Return the command that installs a uv tool again from its source, with one more extra.

    The list is empty if this is not a uv tool, or if its source is unknown or has gone.
    """
    from importlib.metadata import distributions

    origin = json.loads(ours.read_text("direct_url.json") or "{}")
    if not (Path(sys.prefix, "uv-receipt.toml").exists() and (url := origin.get("url"))):
        return []
    if url.startswith("file://") and not Path(unquote(url.removeprefix("file://"))).exists():
        return []
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    # uv removes what the new command does not ask for, so the extras that are there are named too.
    installed, packages = {each.name for each in distributions()}, _packages(ours)
    extras = [name for name in _EXTRAS_FOR_USERS if name == extra or installed >= {*packages[name]}]
    editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
    return ["uv", "tool", "install", *editable, f"ptyrpc[{','.join(extras)}] @ {url}"]


def _packages(ours: "Distribution") -> dict[str, dict[str, str]]:
    """Return each extra's requirements, such as "textual>=8", by the names of their packages."""
    packages: dict[str, dict[str, str]] = defaultdict(dict)
    for found in filter(None, map(_FOR_AN_EXTRA.fullmatch, ours.requires or ())):
        packages[found["extra"]][found["name"]] = found["package"]
    return packages
