"""The methods of the Python SDK that reinsman serves, and a record of how the cases have called them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import anthropic
from anthropic._base_client import BasePage
from anthropic._resource import SyncAPIResource

BETA = (
    "agents environments sessions vaults files skills memory_stores dreams deployments deployment_runs webhooks models"
)
RESOURCES = [*(f"beta.{name}" for name in BETA.split()), "files", "skills", "models"]
# Options of the client, which are no part of the API.
OPTIONS = {"extra_headers", "extra_query", "extra_body", "timeout"}


def methods(client: anthropic.Anthropic) -> dict[str, Any]:
    """Each bound method by its path, such as `beta.agents.versions.list`."""

    def walk(path: str, member: Any) -> Iterator[tuple[str, Any]]:
        if not isinstance(member, SyncAPIResource):
            yield path, member
            return
        for name in vars(type(member)):
            if not name.startswith(("_", "with_")):
                yield from walk(f"{path}.{name}", getattr(member, name))

    roots = {path: getattr(client.beta if "." in path else client, path.rpartition(".")[2]) for path in RESOURCES}
    return {path: method for root in roots.items() for path, method in walk(*root)}


def parameters(method: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(method).parameters) - OPTIONS


def required(method: Callable[..., Any]) -> set[str]:
    return {it.name for it in inspect.signature(method).parameters.values() if it.default is it.empty}


@dataclass
class Use:
    """How one method has been called, by clients that validate strictly, in calls that succeeded."""

    parameters: set[str] = field(default_factory=set)
    has_shown_its_reply: bool = False


def record_calls() -> dict[str, Use]:
    """From now on, notes the use of each method."""
    uses = {}
    for path, method in methods(anthropic.Anthropic(api_key="unused")).items():
        uses[path] = Use()
        setattr(type(method.__self__), method.__name__, _recorded(method.__func__, uses[path]))
    return uses


def _recorded(method: Callable[..., Any], use: Use) -> Callable[..., Any]:
    signature = inspect.signature(method)

    def noting(events: Iterator[Any]) -> Iterator[Any]:
        for event in events:
            use.has_shown_its_reply = True
            yield event

    @wraps(method)
    def call(resource: Any, *args: Any, **kwargs: Any) -> Any:
        reply = method(resource, *args, **kwargs)
        if resource._client._strict_response_validation:
            use.parameters.update(signature.bind(resource, *args, **kwargs).arguments)
            if isinstance(reply, anthropic.Stream):
                reply._iterator = noting(reply._iterator)  # type: ignore[misc]
            else:
                use.has_shown_its_reply |= _was_validated(reply)
        return reply

    return call


def _was_validated(reply: Any) -> bool:
    """A null, an empty page and a raw response show nothing of the objects' shape."""
    if isinstance(reply, BasePage):
        return bool(reply._get_page_items())
    return reply is not None and type(reply) is not anthropic.APIResponse
