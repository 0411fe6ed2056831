"""The options that describe what a command waits for."""

from collections.abc import Collection
from typing import Any

import click

from ptyrpc.cli import options as opt
from ptyrpc.client import Until


def waiting(
    *limit_names: str, default_limit: str = "30s", without: Collection[str] = ()
) -> opt.Decorator:
    """Return a decorator that adds the waiting options, and passes `until`.

    `until` is None if none of them was given. `limit_names` are other names for `--wait`, and
    `without` has the conditions that the command does not offer.
    """
    options = {
        "pattern": click.option(
            "--pattern", default="", metavar="RE2", help="Wait until a line matches."
        ),
        "literals": click.option(
            "--literal",
            "literals",
            multiple=True,
            metavar="TEXT",
            help="Wait until a line contains this text. Repeatable.",
        ),
        "idle": opt.span("--idle", help="Wait until there has been no output for this long."),
        "input_wanted": opt.flag(
            "--input-wanted", help="Wait until the program is waiting for input."
        ),
        "listening": opt.flag("--listening", help="Wait until the session listens on a TCP port."),
        "command_done": opt.flag("--command-done", help="In a shell, wait until a command ends."),
        "control_released": opt.flag(
            "--control-released", help="Wait until nobody has control of the session."
        ),
        "wait": opt.span(
            "--wait",
            *limit_names,
            "wait",
            help=f"Stop waiting after this long. The session runs on. Default: {default_limit}.",
        ),
        "rendered": opt.flag("--rendered", help="Print the text as a terminal would show it."),
    }
    offered = {name: option for name, option in options.items() if name not in without}
    return opt.bundle("until", _until, **offered)


def _until(wait: float | None, **conditions: Any) -> Until | None:
    wanted = Until(timeout=wait, **conditions)
    return None if wanted == Until() else wanted
