"""Print the full name of every field in the installed package's protobuf messages."""

import importlib
import pkgutil

import ptyrpc.v1


def print_fields(messages):
    for message in messages:
        for field in message.fields:
            print(field.full_name)
        print_fields(message.nested_types)


for module in pkgutil.iter_modules(ptyrpc.v1.__path__, "ptyrpc.v1."):
    if module.name.endswith("_pb2"):
        print_fields(importlib.import_module(module.name).DESCRIPTOR.message_types_by_name.values())
