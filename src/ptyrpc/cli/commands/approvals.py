"""`ptyrpc approvals` lists and revokes stored approvals."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import print_diagnostic
from ptyrpc.cli.format import print_json, print_table
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.text import visible


@click.group()
def approvals() -> None:
    """List and revoke stored approvals."""


@approvals.command("list")
@opt.as_json
@opt.server_target
def list_approvals(as_json: bool, target: Target) -> None:
    """List the stored approvals that are in force, oldest first."""
    with target.connect() as client:
        stored = client.list_approvals()
        report_single_node(client.node, target.node)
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
@click.argument("approval_ids", metavar="ID...", nargs=-1, required=True)
@opt.server_target
def revoke(approval_ids: tuple[str, ...], target: Target) -> int:
    """Delete stored approvals, so that their actions are asked again."""
    status = 0
    with target.connect() as client:
        for approval_id in dict.fromkeys(approval_ids):
            if client.revoke_approval(approval_id):
                print(visible(f"{approval_id}: revoked"), flush=True)
            else:
                print_diagnostic(f"{approval_id}: there is no such approval")
                status = 1
    return status
