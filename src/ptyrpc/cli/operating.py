"""The operator's commands: running a server, and preparing and checking its config."""

import json
import secrets
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ptyrpc.errors import StartupError
from ptyrpc.text import quoted, visible

token = typer.Typer(help="Make bearer tokens.", no_args_is_help=True)
config = typer.Typer(help="Check a config file.", no_args_is_help=True)
policy = typer.Typer(help="Try out permission rules.", no_args_is_help=True)

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="A TOML file. Default: ptyrpc/config.toml in XDG_CONFIG_HOME."),
]


def serve(
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="unix:PATH or HOST:PORT. Repeatable."),
    ] = None,
    state_dir: Annotated[Path | None, typer.Option(help="Where sessions are kept.")] = None,
    config_file: ConfigFile = None,
    node: Annotated[str | None, typer.Option(help="This node's name, for routing.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow TCP with no principals: anyone may call.")
    ] = False,
) -> None:
    """Run the server. SIGHUP reloads rules and principals, SIGUSR1 drains, SIGTERM stops."""
    from ptyrpc.server.entry import serve as run_server
    from ptyrpc.server.settings import Settings

    run_server(Settings(config_file, listen or (), state_dir, node, insecure))


@token.command("new")
def new_token(
    name: Annotated[str, typer.Argument(help="The principal's name.")] = "agent",
    role: Annotated[
        list[str] | None,
        typer.Option(help="user (the default), approver, admin or proxy. Repeatable."),
    ] = None,
) -> None:
    """Make a token, and print it with the config entry that holds its hash."""
    from typing import get_args

    from ptyrpc.access.principals import Role, hash_token
    from ptyrpc.config.loading import PRINCIPAL_NAME

    roles = role or ["user"]
    if not PRINCIPAL_NAME.fullmatch(name):
        raise StartupError("the name must be 1 to 128 characters, none of them a control")
    if unknown := [given for given in roles if given not in get_args(Role)]:
        raise StartupError(f"--role {quoted(unknown[0])} is not one of {', '.join(get_args(Role))}")
    secret = f"ptyrpc_{secrets.token_urlsafe(32)}"
    # The token goes to stderr, so that the entry alone can be appended to a config file.
    typer.echo(f"The token, which is shown only now:\n\n  PTYRPC_TOKEN={secret}\n", err=True)
    typer.echo(
        f"\n[[principals]]\nname = {json.dumps(name, ensure_ascii=False)}\n"
        f'token_sha256 = "{hash_token(secret)}"\nroles = {json.dumps(roles)}'
    )


@config.command("check")
def check_config(
    file: Annotated[Path | None, typer.Argument(help="The file, in place of --config.")] = None,
    config_file: ConfigFile = None,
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


@policy.command("check")
def check_policy(
    words: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="An argv, or the action's resources."),
    ],
    config_file: ConfigFile = None,
    principal: Annotated[str | None, typer.Option(help="Add this principal's rules.")] = None,
    action: Annotated[
        str, typer.Option(help="spawn, input, env, external_directory or kill.")
    ] = "spawn",
    command: Annotated[str, typer.Option(help="For input: the session's command line.")] = "",
) -> None:
    """Say which rule decides, and why. Exits with 0 for allow, 3 for ask and 4 for deny."""
    from ptyrpc.access.rules import ACTIONS, decide, explain, strictest
    from ptyrpc.config.loading import find_config, load_config

    in_force = load_config(find_config(config_file)).policy()
    checked = next((known for known in ACTIONS if known == action), None)
    if checked is None:
        raise StartupError(f"--action {quoted(action)} is not one of {', '.join(ACTIONS)}")
    if principal and not in_force.named(principal):
        raise StartupError(f"--principal {quoted(principal)} is not in the config")
    words = [word.encode(errors="replace").decode() for word in words]
    resources = {
        "spawn": [shlex.join(words)],
        "kill": [shlex.join(words)],
        "input": [" ".join(words)],
    }
    rules = in_force.rules_for(principal or "")
    rulings = [decide(rules, checked, text, command) for text in resources.get(checked, words)]
    for ruling in rulings:
        typer.echo(visible(f"{ruling.effect}: {checked} {ruling.resource}"))
        typer.echo(visible(f"  {explain(ruling, checked, has_rules=rules is not None)}"))
    raise typer.Exit({"allow": 0, "ask": 3, "deny": 4}[strictest(rulings).effect])
