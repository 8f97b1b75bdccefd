"""Functions as tools."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints

from . import _schemas
from ._values import Error, Json


@dataclasses.dataclass
class Tool:
    """A function that the model may call. Make one with `tool`."""

    name: str
    description: str
    schema: Json
    needs_approval: bool
    is_async: bool
    call: Callable[[Json], Any]


def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    needs_approval: bool = False,
) -> Tool:
    """The model is shown the function's name, its docstring and the types of its parameters."""
    inner = function.func if isinstance(function, functools.partial) else function
    name = name or getattr(inner, "__name__", type(inner).__name__)
    try:
        schema, parse = _schemas.of_parameters(_parameters(function, inner))
    except Exception as error:
        raise Error(f"the tool {name!r}: {error}") from error
    description = description or inspect.getdoc(inner) or ""
    is_async = inspect.iscoroutinefunction(inner)
    return Tool(name, description, schema, needs_approval, is_async, lambda given: function(**parse(given)))


def _parameters(function: Callable[..., Any], inner: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    # What a `partial` has bound is not the model's to change.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name not in bound]
    for it in parameters:
        if it.kind not in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY):
            raise Error(f"`{it}` is not a parameter that can be given by name")
    # The return type is left out, since it may be known to the type checker alone.
    written = {it.name: it.annotation for it in parameters if it.annotation is not it.empty}
    names = getattr(inspect.unwrap(inner), "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})
    hints = get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)
    return {it.name: (hints.get(it.name, Any), ... if it.default is it.empty else it.default) for it in parameters}


def reply_with(output: object) -> Json:
    """The model is given a string as it is, and anything else as JSON."""
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False, default=_as_json)
    return {"is_ok": True, "text": text}


def reply_with_error(error: BaseException) -> Json:
    return {"is_ok": False, "text": f"{type(error).__name__}: {error}"}


def _as_json(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        # A field that is hidden from `repr` is often a secret.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    return list(value) if isinstance(value, set | frozenset) or inspect.isgenerator(value) else str(value)
