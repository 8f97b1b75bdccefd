"""From Python's types to JSON Schema and back. pydantic is slow to import, so JSON's own types do without it."""

from __future__ import annotations

import json
from collections.abc import Callable
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from ._values import Error, Json

# A schema, and what makes a Python value of JSON that fits it.
Shape = tuple[Json, Callable[[Any], Any]]

_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    list: "array",
    dict: "object",
}


class _NotPlain(Exception):
    pass


def of_output(output: Any) -> Shape:
    try:
        return output if isinstance(output, dict) else _plain(output), lambda value: value
    except _NotPlain:
        adapter = _pydantic(output).TypeAdapter(output)
    return adapter.json_schema(), lambda value: adapter.validate_json(json.dumps(value))


def of_parameters(parameters: dict[str, tuple[Any, Any]]) -> Shape:
    """Each has a type and a default, which is `...` if there is none."""
    try:
        properties = {name: _plain(hint) for name, (hint, _) in parameters.items()}
    except _NotPlain as unusual:
        return _of_model(_pydantic(unusual.args[0]), parameters)
    defaults = [default for _, default in parameters.values()]
    if field := next((it for it in defaults if type(it).__module__ == "pydantic.fields"), None):
        return _of_model(_pydantic(field), parameters)
    required = [name for name, (_, default) in parameters.items() if default is ...]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}, dict


def _of_model(pydantic: ModuleType, parameters: dict[str, tuple[Any, Any]]) -> Shape:
    def described(hint: Any) -> Any:
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        texts = [note for note in notes if isinstance(note, str)]
        return Annotated[hint, pydantic.Field(description=" ".join(texts))] if texts else hint

    fields = {name: (described(hint), default) for name, (hint, default) in parameters.items()}
    model = pydantic.create_model("Input", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
    return model.model_json_schema(), lambda value: dict(model.model_validate_json(json.dumps(value)))


def _plain(hint: Any) -> Json:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return {}
    if origin is Annotated and all(isinstance(note, str) for note in arguments[1:]):
        return _plain(arguments[0]) | {"description": " ".join(arguments[1:])}
    if origin is Literal and all(type(value) in _NAMES for value in arguments):
        names = {_NAMES[type(value)] for value in arguments}
        return {"enum": list(arguments)} | ({"type": names.pop()} if len(names) == 1 else {})
    if origin in (Union, UnionType):
        return {"anyOf": [_plain(argument) for argument in arguments]}
    if origin is list:
        return {"type": "array", "items": _plain(arguments[0]) if arguments else {}}
    if origin is dict and arguments[:1] == (str,):
        return {"type": "object", "additionalProperties": _plain(arguments[1])}
    if origin in _NAMES and not arguments:
        return {"type": _NAMES[origin]}
    raise _NotPlain(hint)


def _pydantic(needed_for: object) -> ModuleType:
    try:
        import pydantic
    except ImportError:
        raise Error(f"{needed_for!r} is not one of JSON's types, so it needs `pip install pydantic`") from None
    return pydantic
