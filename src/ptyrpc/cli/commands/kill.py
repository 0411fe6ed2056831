"""`ptyrpc kill` ends sessions."""

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.connection import Target
from ptyrpc.cli.diagnostics import CommandError, print_diagnostic
from ptyrpc.cli.killing import Selection, kill_selected, select_named
from ptyrpc.cli.session_names import SessionFinder, is_running
from ptyrpc.cli.session_table import report_single_node
from ptyrpc.client.descriptions import counted


@click.command()
@opt.session("names", required=False, many=True)
@opt.flag("--all", "everything", help="End all of this owner's running sessions.")
@opt.flag("--all-owners", help="Like --all, but for every owner, agents included.")
@opt.flag("--cleanup", help="Also remove them and their output. With --all, ended ones too.")
@opt.as_json
@opt.target
def kill(
    names: tuple[str, ...],
    everything: bool,
    all_owners: bool,
    cleanup: bool,
    as_json: bool,
    target: Target,
) -> int:
    """End sessions with all their processes, and print the outcome for each."""
    if bool(names) == (everything or all_owners):
        both = ", but not both" if names else ""
        raise CommandError(f"name the sessions to end, or give --all{both}", 2)
    if all_owners and target.only_owner:
        raise CommandError("give --owner or --all-owners, not both", 2)
    finder = SessionFinder(target)
    with finder.target.reporting_errors():
        if names:
            selection = select_named(finder, names, prefer_running=True)
        else:
            selection = _select_all(finder, all_owners, cleanup)
            report_single_node(finder.target.node or "", target.node)
        return kill_selected(selection, cleanup=cleanup, as_json=as_json)


def _select_all(finder: SessionFinder, all_owners: bool, ended_too: bool) -> Selection:
    everyones = list(filter(finder.may_change, finder.reachable()))
    sessions = everyones if all_owners else finder.own()
    selection: Selection = {
        session.id: finder.found(session)
        for session in sessions
        if ended_too or is_running(session)
    }
    if not selection:
        print_diagnostic("there is no session to end")
    others = [s for s in everyones if is_running(s) and s.id not in selection]
    if others:
        print_diagnostic(
            f"leaving {counted(len(others), 'running session')} of other owners; "
            "--all-owners ends those too"
        )
    return selection
