"""Print the installed package's commands, config keys and error reasons, as lines of names.txt."""

import msgspec.inspect

from ptyrpc.cli.main import app
from ptyrpc.config.schema import Config
from ptyrpc.errors import Reason


def command_lines(path, command):
    yield path
    arguments = 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            # A caller relies on an argument's position, and never writes its name.
            arguments += 1
            names = [f"ARG{arguments}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        variables = parameter.envvar or []
        variables = [variables] if isinstance(variables, str) else variables
        details = [
            *(name for name in names if not name.startswith("--")),
            *(f"${variable}" for variable in variables),
            *(["required"] if parameter.required else []),
        ]
        for name in [name for name in names if name.startswith("--")] or names:
            yield f"{path} {name}"
            yield from (f"{path} {name} {detail}" for detail in details if detail != name)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(f"{path} {name}", subcommand)


def config_lines(key, kind):
    match kind:
        case msgspec.inspect.StructType(fields=fields):
            for field in fields:
                inner = f"{key}.{field.encode_name}".removeprefix(".")
                yield f"config {inner}"
                if field.required:
                    yield f"config {inner} required"
                yield from config_lines(inner, field.type)
        case msgspec.inspect.UnionType(types=kinds):
            for each in kinds:
                yield from config_lines(key, each)
        case msgspec.inspect.ListType(item_type=item) | msgspec.inspect.Metadata(type=item):
            yield from config_lines(key, item)
        case msgspec.inspect.DictType(value_type=value):
            yield from config_lines(f"{key}.*", value)
        case msgspec.inspect.LiteralType(values=values):
            yield from (f"config {key} = {value}" for value in values)


root = app
if not hasattr(app, "params"):  # A release whose command line is built with typer.
    import typer

    root = typer.main.get_command(app)
print(*command_lines("command ptyrpc", root), sep="\n")
print(*config_lines("", msgspec.inspect.type_info(Config)), sep="\n")
print(*(f"error {reason.value} {reason.code}" for reason in Reason), sep="\n")
