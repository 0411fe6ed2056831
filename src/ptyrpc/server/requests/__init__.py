"""Parsers, which turn a protobuf message into a typed request.

A parser checks every field, and its errors name the field and the limit. It then uses its
`Resolver` to find what the request refers to. Every parser is a coroutine, because some run a hook.
"""
