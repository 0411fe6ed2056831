"""`ptyrpc sandbox` shows what the sandbox can enforce on this machine."""

from pathlib import Path
from typing import Any

import click

from ptyrpc.cli import options as opt
from ptyrpc.cli.diagnostics import CommandError
from ptyrpc.cli.format import Cell, print_fields, print_json, print_table
from ptyrpc.errors import Refusal
from ptyrpc.text import quoted, visible


@click.group()
def sandbox() -> None:
    """Check what the sandbox can enforce."""


@sandbox.command("check", short_help="Show which guarantees hold on this machine.")
@click.argument("profile", required=False)
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The project to check the profile for. Default: the config's, or else the current one.",
)
@click.option(
    "--state-dir",
    type=opt.PATH,
    help="The server's state directory, if it was started with --state-dir.",
)
@opt.config_file
@opt.as_json
def check_sandbox(
    profile: str | None,
    project: Path | None,
    state_dir: Path | None,
    config_file: Path | None,
    as_json: bool,
) -> int:
    """Show which guarantees hold on this machine, and the remedy for each that does not.

    PROFILE is the config's default, or else `workspace`. Run this as the server's user, where the
    server runs. The exit status is 1 if a server would refuse the profile.
    """
    report = _report(profile, project, state_dir, config_file)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    return 0 if report["usable"] else 1


def _report(
    name: str | None, project: Path | None, state_dir: Path | None, config_file: Path | None
) -> dict[str, Any]:
    from dataclasses import replace

    from ptyrpc.projects import project_of
    from ptyrpc.sandbox.guarantees import GUARANTEES
    from ptyrpc.sandbox.probe import probe_kernel
    from ptyrpc.server.sandboxes import Sandboxes
    from ptyrpc.server.settings import Settings

    settings = Settings(config_file, state_dir=state_dir)
    profiles = settings.profiles.by_name
    default = settings.profiles.default
    name = name or (default if default in profiles else "workspace")
    if (profile := profiles.get(name)) is None:
        raise CommandError(f"{quoted(name)} is not a profile; use one of {', '.join(profiles)}", 2)
    directory = str((project or settings.config.server.project or project_of(".")).resolve())
    sandboxes = Sandboxes(settings)
    try:
        kernel = probe_kernel()
        # A limit is added so that the report also says whether one would hold.
        limited = replace(profile, processes=profile.processes or 1)
        gaps = sandboxes.gaps(sandboxes.fill_in(limited, directory, "local", kernel))
    except (OSError, Refusal) as error:
        raise CommandError(str(error)) from None

    def status(guarantee: str) -> str:
        if guarantee not in gaps:
            return "holds"
        if guarantee == "processes" and not profile.processes:
            return "not needed"
        return "tolerated" if guarantee in profile.tolerate else "missing"

    guarantees = [
        {
            "name": guarantee,
            "status": status(guarantee),
            "prevents": prevents,
            "cause": gaps[guarantee].cause if guarantee in gaps else "",
            "remedy": gaps[guarantee].remedy if guarantee in gaps else "",
        }
        for guarantee, prevents in GUARANTEES.items()
    ]
    tier = "namespaces" if kernel.namespaces else "landlock"
    return {
        "profile": name,
        "project": directory,
        "tier": tier if kernel.landlock_abi and kernel.seccomp else "none",
        "landlock_abi": kernel.landlock_abi,
        "usable": all(guarantee["status"] != "missing" for guarantee in guarantees),
        "guarantees": guarantees,
    }


def _print_report(report: dict[str, Any]) -> None:
    print_fields(
        [
            ("profile", report["profile"]),
            ("project", report["project"]),
            ("tier", report["tier"]),
            ("Landlock ABI", report["landlock_abi"] or "none"),
        ]
    )
    print()
    colours = {"holds": "green", "missing": "red", "tolerated": "yellow", "not needed": "dim"}
    rows: list[list[Cell]] = [
        [row["name"], (row["status"], colours[row["status"]]), row["prevents"]]
        for row in report["guarantees"]
    ]
    print_table(["GUARANTEE", "STATUS", "A COMMAND CANNOT"], rows)
    for row in report["guarantees"]:
        if row["cause"]:
            print(visible(f"{row['name']} does not hold, because {row['cause']}."), end="\n  ")
            print(visible(f"Remedy: {row['remedy']}."))
    verdict = "can be used here" if report["usable"] else "is refused here, as SANDBOX_UNAVAILABLE"
    print(f"\nThe profile {report['profile']} {verdict}.")
