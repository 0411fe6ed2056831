"""Print the installed package's public Python API as JSON, for griffe to compare.

A module or class is an object of its members, a function is a list of its parameters, and anything
else is null.

griffe's own loader cannot be used for this. It reads source code, so it takes a method that is
made by `spawn = wrap(calls.spawn)` for an attribute with no parameters. This program imports the
package instead, and describes each public name as a caller meets it: wherever it is defined, and
with all that it inherits.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
import json

PUBLIC_MODULES = "client", "hooks", "addresses"


def exported_names(module):
    """`__all__`, or else the public names that the module has not imported from another."""
    return getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and not inspect.ismodule(value)
        and getattr(value, "__module__", module.__name__) == module.__name__
    ]


def is_ours(cls):
    """False for a library's class, and for a protobuf message, which `buf breaking` checks."""
    return cls.__module__.startswith("ptyrpc.") and not cls.__module__.startswith("ptyrpc.v1.")


def describe_parameter(parameter):
    """Its name, its kind, and its default as text, which is None if it is required."""
    kind = parameter.kind.name.lower()
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return kind, kind, "()"  # A caller never writes the name of `*args` or `**options`.
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return parameter.name, kind, default


def describe_function(function):
    return [*map(describe_parameter, inspect.signature(function).parameters.values())]


def instance_attributes(cls):
    """The names of a dataclass's fields, of an enum's members, and of what `__init__` assigns."""
    if dataclasses.is_dataclass(cls):
        yield from (field.name for field in dataclasses.fields(cls))
    if issubclass(cls, enum.Enum):
        yield from cls.__members__
        yield from vars(next(iter(cls)))
    for base in filter(is_ours, cls.__mro__):
        if inspect.isfunction(base.__init__):
            steps = dis.get_instructions(base.__init__)
            yield from (step.argval for step in steps if step.opname == "STORE_ATTR")


def describe_class(cls, exported):
    members = {name: None for name in instance_attributes(cls) if not name.startswith("_")}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, value in vars(base).items():
            if inspect.isfunction(value) and (not name.startswith("_") or name.endswith("__")):
                members[name] = describe_function(value)[1:]  # A caller does not pass `self`.
            elif not name.startswith("_"):
                members[name] = None
    # A caller relies on the public base classes, as in `except PtyrpcError`. griffe only counts
    # base classes, so each one is listed as a member, which griffe reports if it is removed.
    for base in cls.__mro__[1:]:
        if base.__module__ == "builtins" or exported.get(base.__name__) is base:
            members[f"<base {base.__name__}>"] = None
    return members


def describe_module(module):
    exported = {name: getattr(module, name) for name in exported_names(module)}
    members = dict.fromkeys(exported)
    for name, value in exported.items():
        if inspect.isclass(value) and is_ours(value):
            members[name] = describe_class(value, exported)
        elif inspect.isfunction(value):
            members[name] = describe_function(value)
    return members


modules = {name: importlib.import_module(f"ptyrpc.{name}") for name in PUBLIC_MODULES}
print(json.dumps({name: describe_module(module) for name, module in modules.items()}))
