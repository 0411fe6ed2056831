"""`ptyrpc config` checks a config file."""

from pathlib import Path

import click

from ptyrpc.cli import options as opt
from ptyrpc.errors import StartupError
from ptyrpc.text import visible


@click.group()
def config() -> None:
    """Check a config file."""


@config.command("check", short_help="Check a config file, and summarise it.")
@click.argument("file", type=opt.PATH, required=False)
@opt.config_file
def check_config(file: Path | None, config_file: Path | None) -> None:
    """Load a config as the server would, with its hooks and certificates, and summarise it."""
    from ptyrpc.server.settings import Settings, describe_policy

    settings = Settings(file or config_file)
    rules, limits = settings.config.policy(), vars(settings.config.limits_in_force())
    lines = [
        f"{settings.config_file or 'no config file, so the defaults apply'}: ok",
        f"listen: {', '.join(settings.listen)}",
        f"project: {settings.project}",
        f"limits: {', '.join(f'{key} = {value:.15g}' for key, value in limits.items())}",
        *(
            f"principal {p.name}: {', '.join(p.roles)}; {len(p.rules)} rules"
            for p in rules.principals
        ),
        f"sandbox: {settings.profiles.default} by default, of {', '.join(settings.profiles.names)}",
        f"{len(rules.rules)} global rules: {describe_policy(rules)}",
    ]
    try:
        settings.require_safe(rules)
    except StartupError as error:
        lines.append(f"warning: {error}")
    click.echo("\n".join(map(visible, lines)))
