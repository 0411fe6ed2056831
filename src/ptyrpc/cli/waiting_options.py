"""The options that describe a wait, which `spawn`, `write` and `wait` share."""

from typing import Any

import click

from ptyrpc.cli import options as opt
from ptyrpc.client import Until


def waiting(*limit_names: str) -> opt.Decorator:
    """Return the decorator that adds the options, and passes `until`.

    `until` is None if none of them was given. `limit_names` are other names for `--wait`.
    """
    return opt.bundle(
        "until",
        _until,
        pattern=click.option(
            "--pattern", default="", metavar="RE2", help="Wait until a line matches."
        ),
        literals=click.option(
            "--literal",
            "literals",
            multiple=True,
            metavar="TEXT",
            help="Wait until a line holds this text. Repeatable.",
        ),
        idle=opt.span("--idle", help="Wait until it has been quiet this long."),
        input_wanted=opt.flag("--input-wanted", help="Wait until it waits for input."),
        wait=opt.span("--wait", *limit_names, "wait", help="Wait at most this long. Default: 30s."),
        rendered=opt.flag("--rendered", help="Print the text as a terminal would show it."),
    )


def _until(wait: float | None, **conditions: Any) -> Until | None:
    wanted = Until(timeout=wait, **conditions)
    return None if wanted == Until() else wanted
