"""The kinds of setting, as fields of a dataclass. Each takes the default and a description.

A policy writes the field `max_restarts` as `maxRestarts`. For rules beyond types, raise ValueError
in the dataclass's `__post_init__`.
"""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def count(default: int, description: str) -> int:
    """A whole number that is not negative."""
    schema = {"description": description, "type": "integer", "minimum": 0}
    # The type is compared exactly because a bool is an instance of int.
    return custom(default, schema, "a whole number, 0 or more", lambda v: type(v) is int and v >= 0)


def number(default: float, description: str) -> float:
    """Any number."""
    schema = {"description": description, "type": "number"}
    return custom(default, schema, "a number", lambda v: type(v) in (int, float))


def boolean(default: bool, description: str) -> bool:
    """True or false."""
    schema = {"description": description, "type": "boolean"}
    return custom(default, schema, "true or false", lambda v: isinstance(v, bool))


def string(default: str, description: str) -> str:
    """Any string."""
    schema = {"description": description, "type": "string"}
    return custom(default, schema, "a string", lambda v: isinstance(v, str))


def strings(default: Sequence[str], description: str) -> Sequence[str]:
    """A list of strings."""

    def accepts(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)

    schema = {"description": description, "type": "array", "items": {"type": "string"}}
    return custom(default, schema, "a list of strings", accepts)


def custom(default: T, schema: dict[str, Any], expected: str, accepts: Callable[[Any], bool]) -> T:
    """A setting of any other kind. The error for a value that it refuses says `expected`."""
    metadata = {"schema": {**schema, "default": default}, "expected": expected, "accepts": accepts}
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


def read(settings: type[T], given: object) -> T:
    """Checks a policy's settings and adds the defaults. An error names the field."""
    if not isinstance(given, dict):
        raise ValueError(f"expected an object, not {json.dumps(given)}")
    fields = _fields(settings)
    for key, value in given.items():
        if key not in fields:
            known = ", ".join(fields) or "no settings"
            raise ValueError(f"{key}: unknown field; the plugin takes {known}")
        kind = fields[key].metadata
        if not kind["accepts"](value):
            raise ValueError(f"{key}: expected {kind['expected']}, not {json.dumps(value)}")
    return settings(**{fields[key].name: value for key, value in given.items()})


def json_schema(settings: type) -> str | None:
    """Returns the JSON Schema of the settings, or None if the plugin takes none."""
    properties = {key: field.metadata["schema"] for key, field in _fields(settings).items()}
    if not properties:
        return None
    return json.dumps({"type": "object", "properties": properties, "additionalProperties": False})


def _fields(settings: type) -> dict[str, dataclasses.Field[Any]]:
    fields = {}
    for field in dataclasses.fields(settings):
        if "accepts" not in field.metadata:
            raise TypeError(f"declare {field.name} with setting.count, setting.string or the like")
        first, *others = field.name.split("_")
        fields[first + "".join(word.capitalize() for word in others)] = field
    return fields
