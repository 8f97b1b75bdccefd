"""Holds requests and replies against the server's `/openapi.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx2
import jsonschema_rs

from .definitions import Json

JSON = "application/json"


def closed(schema: Any, is_value: bool = True) -> Any:
    """The schema with no room for fields that it does not name. Clients get the open one, so that we can add some."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key in {"allOf", "anyOf", "oneOf"} & schema.keys():
        copy[key] = [closed(branch, is_value=False) for branch in schema[key]]
    if "items" in schema:
        copy["items"] = closed(schema["items"])
    if "properties" in schema:
        copy["properties"] = {name: closed(field) for name, field in schema["properties"].items()}
    if is_value and {"$ref", "allOf", "anyOf", "oneOf", "properties"} & schema.keys():
        copy["unevaluatedProperties"] = False
    return copy


class Shape:
    def __init__(self, schema: Json, components: Json) -> None:
        self._schema = {**closed(schema), "components": components}

    @cached_property
    def _validator(self) -> Any:
        return jsonschema_rs.Draft202012Validator(self._schema)

    def fault(self, value: Any) -> str | None:
        if self._validator.is_valid(value):
            return None
        error = next(self._validator.iter_errors(value))
        return f"{error.instance_path}: {error.message[-2000:]}"


@dataclass
class Operation:
    id: str
    method: str
    pattern: re.Pattern[str]
    query: set[str]
    body: Shape | None
    media_type: str
    reply: Shape


class Description:
    def __init__(self, document: Json) -> None:
        self.document = document
        schemas = {name: closed(it, is_value=False) for name, it in document["components"]["schemas"].items()}
        self._components = {"schemas": schemas}
        self._error = self._shape(document["components"]["responses"]["Error"]["content"][JSON])
        # A fixed segment, as in `work/poll`, goes before a parameter.
        paths = sorted(document["paths"].items(), key=lambda item: item[0].count("{"))
        operations = [self._operation(path, *method) for path, methods in paths for method in methods.items()]
        self.operations = {operation.id: operation for operation in operations}

    def _shape(self, content: Json) -> Shape:
        return Shape(content["schema"], self._components)

    def _operation(self, path: str, method: str, described: Json) -> Operation:
        [(media_type, reply)] = described["responses"]["200"]["content"].items()
        body = described.get("requestBody", {}).get("content", {}).get(JSON)
        return Operation(
            described["operationId"],
            method.upper(),
            re.compile(re.sub(r"{\w+}", "[^/]+", path.replace("{model_id}", ".+"))),
            {it["name"].removesuffix("[]") for it in described["parameters"] if it["in"] == "query"},
            body and self._shape(body),
            media_type,
            self._shape(reply),
        )

    def find(self, method: str, path: str) -> Operation | None:
        matches = (it for it in self.operations.values() if it.method == method and it.pattern.fullmatch(path))
        return next(matches, None)

    def faults(self, method: str, url: httpx2.URL, body: bytes, status: int, reply: bytes) -> Iterator[str]:
        """Where an exchange that was answered in JSON and the description disagree."""
        operation = self.find(method, url.raw_path.decode().partition("?")[0])
        if status >= 400:
            yield from filter(None, [self._error.fault(json.loads(reply))])
        if not operation:
            yield from ["a route that is not described answered"] if status < 400 else []
            return
        strays = {name.removesuffix("[]") for name, value in url.params.multi_items() if value} - operation.query
        strays -= {"beta"}
        misfit: str | None = "it is not JSON" if operation.body else None
        with suppress(ValueError, RecursionError):
            misfit = operation.body.fault(json.loads(body)) if operation.body else None
        if status < 400:
            yield from (f"it took the parameter {name}, which is not described" for name in strays)
            yield from [f"it took a body that does not fit: {misfit}"] if misfit else []
            if operation.media_type == JSON and (fault := operation.reply.fault(json.loads(reply))):
                yield f"its reply does not fit: {fault}"
        elif not strays and reply.count(b": unknown query parameter"):
            yield "it does not know a parameter that is described"
        elif operation.body and not misfit and b": unknown field" in reply:
            yield "it does not know a field that is described"
