"""Checks a dictionary against a `TypedDict`, which Python itself does not."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def has_type(value, hint):
    origin, parts = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        types = get_type_hints(hint)
        return hint.__required_keys__ <= value.keys() <= types.keys() and all(
            has_type(value[key], types[key]) for key in value
        )
    if origin in (Union, UnionType):
        return any(has_type(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, dict):
        items = value.values() if origin is dict else value
        return all(has_type(item, parts[-1]) for item in items)
    return hint is Any or isinstance(value, int | float if hint is float else hint)
