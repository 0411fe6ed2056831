"""`ptyrpc config` checks a config file."""

from pathlib import Path
from typing import Annotated

import typer

from ptyrpc.cli import options as opt
from ptyrpc.errors import StartupError
from ptyrpc.text import visible

config = typer.Typer(help="Check a config file.", no_args_is_help=True)


@config.command("check")
def check_config(
    file: Annotated[Path | None, typer.Argument(help="The file, in place of --config.")] = None,
    config_file: opt.ConfigFile = None,
) -> None:
    """Load a config as the server would, hooks and certificates too, and say what it means."""
    from ptyrpc.server.settings import Settings, describe_policy

    settings = Settings(file or config_file)
    rules, limits = settings.config.policy(), vars(settings.config.limits_in_force())
    lines = [
        f"{settings.config_file or 'no config file, so the defaults'}: ok",
        f"listen: {', '.join(settings.listen)}",
        f"project: {settings.project}",
        f"limits: {', '.join(f'{key} = {value:.15g}' for key, value in limits.items())}",
        *(
            f"principal {p.name}: {', '.join(p.roles)}; {len(p.rules)} rules"
            for p in rules.principals
        ),
        f"{len(rules.rules)} global rules: {describe_policy(rules)}",
    ]
    try:
        settings.require_safe(rules)
    except StartupError as error:
        lines.append(f"warning: {error}")
    typer.echo("\n".join(map(visible, lines)))
