"""`ptyrpc help` shows the help of a command."""

import click


@click.command("help")
@click.argument("words", metavar="[COMMAND]...", nargs=-1)
@click.pass_context
def show_help(ctx: click.Context, words: tuple[str, ...]) -> None:
    """Show the help of a command, or list the commands."""
    ctx = ctx.find_root()
    for word in words:
        if not isinstance(ctx.command, click.Group):
            break
        _, command, _ = ctx.command.resolve_command(ctx, [word])
        assert command
        ctx = click.Context(command, ctx, word)
    click.echo(ctx.get_help())
