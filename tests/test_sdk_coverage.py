"""Walks the Python SDK: each method is called, and each parameter is implemented or refused by name."""

import re
import typing

import anthropic
from typing_extensions import is_typeddict

from rig import sdk
from rig.refused import REFUSED

METHODS = sdk.methods(anthropic.Anthropic(api_key="unused"))
# No route reads these for itself. test_compatibility.py has their cases.
HEADERS = {"betas", "workspace_id"}


def test_every_method_and_parameter_is_used_by_a_case_with_strict_validation(sdk_calls):
    assert [path for path, use in sdk_calls.items() if not use.has_shown_its_reply] == []
    unused = {path: sdk.parameters(method) - HEADERS - sdk_calls[path].parameters for path, method in METHODS.items()}
    assert {path: names for path, names in unused.items() if names} == {}


def test_every_field_and_value_that_the_sdk_can_send_is_described_or_refused(shared):
    document = shared.http.get("/openapi.json").json()
    operations = {it["operationId"]: it for methods in document["paths"].values() for it in methods.values()}

    def forms(schema):
        """What a value may be. An array counts as its items."""
        if "$ref" in schema:
            yield from forms(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        inner = [*schema.get("anyOf", []), *schema.get("oneOf", []), *filter(None, [schema.get("items")])]
        for branch in inner:
            yield from forms(branch)
        if not inner and schema.get("type", "null") != "null":
            yield schema

    def field(objects, name):
        return [form for it in objects for form in forms(it.get("properties", {}).get(name, {}))]

    def allows(options, word):
        return any(word in it.get("enum", [it.get("const", word)]) for it in options if "string" in it["type"])

    def missing(annotation, options, name):
        if not options:
            yield name
        elif typing.get_origin(annotation) is typing.Literal:
            yield from (f"{name}={word}" for word in typing.get_args(annotation) if not allows(options, word))
        elif not is_typeddict(annotation):
            for inner in typing.get_args(annotation):
                yield from missing(inner, options, name)
        elif not any(it.get("additionalProperties") is True for it in options):
            hints = typing.get_type_hints(annotation)
            for kind in typing.get_args(hints.get("type")):
                if not (options := [it for it in options if allows(field([it], "type"), kind)]):
                    yield f"{name}.type={kind}"
                    return
            for inner, hint in hints.items():
                yield from missing(hint, field(options, inner), inner)

    found = set()
    for path, method in METHODS.items():
        # These two only parse a delivery.
        if path in ("beta.webhooks.unwrap", "beta.webhooks.parse_unverified"):
            continue
        operation, hints = operations[path.removeprefix("beta.")], typing.get_type_hints(method)
        named = {re.sub(r"\W+", "_", it["name"]).strip("_").lower(): it["schema"] for it in operation["parameters"]}
        bodies = operation.get("requestBody", {}).get("content", {}).values()
        places = [{"properties": named}, *(form for body in bodies for form in forms(body["schema"]))]
        for name in sdk.parameters(method) - HEADERS:
            found.update(missing(hints[name], field(places, name), name))
    assert found == REFUSED.keys()
