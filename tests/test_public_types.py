"""What a public function returns has a public, documented type."""

import inspect
import re
from functools import cached_property
from typing import get_args, get_origin, get_type_hints

import sportlens

PUBLIC = {name: getattr(sportlens, name) for name in sportlens.__all__}


def attribute_types(owner):
    """If a class's docstring lists its attributes, the others are for the library's own use."""
    types = get_type_hints(owner)
    for name, member in inspect.getmembers(owner):
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            types[name] = get_type_hints(getter).get("return")
    listed = re.search(r"Attributes:\n(.*?)(\n\n|$)", inspect.getdoc(owner), re.DOTALL)
    names = re.findall(r"^    (\w+):", listed[1], re.MULTILINE) if listed else types
    return [types.get(name) for name in names if not name.startswith("_")]


def reachable_classes():
    waiting = [
        get_type_hints(each, localns=PUBLIC)["return"] if inspect.isfunction(each) else each
        for each in PUBLIC.values()
    ]
    found = set()
    while waiting:
        waiting += get_args(hint := waiting.pop())
        own = get_origin(hint) or hint
        if inspect.isclass(own) and own.__module__.startswith("sportlens") and own not in found:
            found.add(own)
            waiting += attribute_types(own)
    return found


def test_every_returned_type_is_exported_with_a_docstring():
    classes = reachable_classes()
    assert not [each for each in classes if PUBLIC.get(each.__name__) is not each]
    # A dataclass with no docstring gets its signature as one.
    assert not [c for c in classes if not c.__doc__ or c.__doc__.startswith(f"{c.__name__}(")]
    assert {sportlens.Estimate, sportlens.MatchedScreenshot} <= classes
