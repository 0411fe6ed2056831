"""`ptyrpc reload` has a server read its config again."""

from dataclasses import replace

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import print_json
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.text import visible


@click.command()
@opt.as_json
@opt.server_target
def reload(as_json: bool, target: Target) -> None:
    """Reload the rules, principals and sandbox profiles. A bad config changes nothing."""
    with replace(target, may_start=False).connect() as client:
        reloaded = client.reload()
        if as_json:
            print_json(reloaded)
        elif reloaded.config_file:
            print(visible(f"reloaded {reloaded.config_file}"))
        else:
            print("reloaded; there is no config file, so the defaults apply")
        if reloaded.needs_restart and not as_json:
            print_diagnostic(f"only a restart applies: {', '.join(reloaded.needs_restart)}")
        report_single_node(client.node, target.node)
