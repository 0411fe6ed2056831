"""`ptyrpc approvals` lists and revokes stored approvals."""

from typing import Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.text import visible

approvals = typer.Typer(help="List and revoke stored approvals.", no_args_is_help=True)


@approvals.command("list")
def list_approvals(
    as_json: opt.Json = False, address: opt.Address = None, node: opt.Node = None
) -> None:
    """List the stored approvals that are in force, oldest first."""
    with Target(address, None, node).connect() as client:
        from ptyrpc.cli.format import print_json, print_table

        stored = client.list_approvals()
        if as_json:
            print_json(stored)
            return
        show_project = len({approval.project for approval in stored}) > 1
        print_table(
            [
                "ID",
                "PRINCIPAL",
                "ACTION",
                "KIND",
                *(["PROJECT"] if show_project else []),
                "RESOURCE",
            ],
            (
                [
                    approval.id,
                    approval.principal,
                    approval.action,
                    "pattern" if approval.patterns else "exact",
                    *([approval.project or "-"] if show_project else []),
                    resource + (f" (in {approval.command})" if approval.command else ""),
                ]
                for approval in stored
                for resource in approval.resources
            ),
        )


@approvals.command()
def revoke(
    approval_ids: Annotated[list[str], typer.Argument(metavar="ID")],
    address: opt.Address = None,
    node: opt.Node = None,
) -> None:
    """Delete stored approvals, so that what they covered asks again."""
    status = 0
    with Target(address, None, node).connect() as client:
        for approval_id in dict.fromkeys(approval_ids):
            if client.revoke_approval(approval_id):
                print(visible(f"{approval_id}: revoked"), flush=True)
            else:
                print_diagnostic(f"{approval_id}: there is no such approval")
                status = 1
    raise typer.Exit(status)
