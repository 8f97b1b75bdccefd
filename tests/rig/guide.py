"""Steers the requests that schemathesis makes, and judges the replies."""

from __future__ import annotations

import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import Any

import httpx2

from .openapi import JSON, Description
from .product import MODEL, Product
from .session import message
from .world import SKILL, World

IDS = {"agent": "agent_id", "env": "environment_id", "sesn": "session_id", "sthr": "thread_id"}
IDS |= {"vlt": "vault_id", "file": "file_id"}
URLS = {"url", "mcp_server_url", "token_endpoint", "relayed_mcp_servers"}
USABLE = {"timezone": "Europe/Lisbon", "version": "latest", "path_prefix": "/", "data": "AAAA", "amount": "100"}
USABLE |= dict.fromkeys(["allowed_hosts", "allowed_domains", "blocked_domains"], "a.example")
ODD_VALUES: list[Any] = [
    None,
    True,
    0,
    1,
    -1,
    2**31,
    2**63 - 1,
    2**64 - 1,
    "",
    "\0",
    "../x",
    [],
    {},
    "9999-12-30T00:00:00Z",
]


class Guide:
    """Puts real ids and usable values into most requests, so that they get past the first check."""

    def __init__(self, product: Product, url: str) -> None:
        self.product, self.url, self.world = product, url, World(product, url)
        self.description = Description(product.http.get("/openapi.json").json())
        self.statuses: Counter[int] = Counter()
        self.reached: set[str] = set()
        self.operation, self.dice = "", Random(0)

    def steer(self, case: Any) -> None:
        operation = case.operation.definition.raw["operationId"]
        if operation != self.operation:
            self.operation, self.world = operation, World(self.product, self.url)
        # A stream has no end. To a HEAD the route still judges the request, and opens it.
        if operation.endswith(".stream") and case.method == "GET":
            case.method = "HEAD"
        self.dice.seed(zlib.crc32(ascii([operation, case.path_parameters, case.query, case.body]).encode()))
        if self._mostly():
            case.path_parameters = {name: self._in_path(name, it) for name, it in case.path_parameters.items()}
        if self._mostly():
            for name in ("anthropic-workspace-id", "Idempotency-Key", "Last-Event-ID"):
                case.headers.pop(name, None)
        if self._mostly():
            case.query = {name: it for name, it in case.query.items() if name not in ("page", "after_id", "before_id")}
        case.query, case.body = self._usable("", case.query), self._usable("", case.body)
        if operation == "sessions.import" and self._mostly():
            case.body = self._damaged_export()
        elif operation.startswith("skills.") and isinstance(case.body, dict) and self._mostly():
            case.body["files"] = [self._skill()]

    def _mostly(self) -> bool:
        return self.dice.random() < 0.93

    def _in_path(self, name: str, value: Any) -> Any:
        if name == "environment_id" and self.operation.count(".") > 1:
            name = "self_hosted_id"
        return getattr(self.world, name, {"model_id": MODEL, "order_id": f"sevt_{'0' * 32}"}.get(name, value))

    def _usable(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._usable(key, it) for key, it in value.items()}
        if isinstance(value, list):
            # One bad item spoils a list.
            return [self._usable(name, it) for it in value[: self.dice.choice([1, 1, 2, len(value)])]]
        if name == "version" and re.fullmatch(r"\d+", str(value)) and self._mostly():
            return type(value)(1)
        # The real program may be installed here.
        if value == "claude-code":
            return "native"
        if not isinstance(value, str) or not self._mostly():
            return value
        if found := re.fullmatch(r"([a-z]+)_[0-9a-fA-F]{32}", value):
            if found[1] == "sevt":
                return self.dice.choice(self.world.event_ids)
            return getattr(self.world, IDS.get(found[1], ""), value)
        if name in ("skill_id", "memory_store_id", "memory_id", "deployment_id"):
            return getattr(self.world, name)
        if name == "url" and self.operation.startswith("webhooks."):
            return f"http://hooks.example/{value}"
        if name in URLS:
            return f"{self.url}/r{value}"
        if name in ("model", "id"):
            return MODEL
        if name == "expression":
            return " ".join(self.dice.choice(["*", "*", "*", "1", "*/2", "1-7", "31", "2,12"]) for _ in range(5))
        return USABLE.get(name, value)

    def _damaged_export(self) -> bytes:
        """A real export, with a value or two replaced."""
        export = self.product.http.get(f"/v1/sessions/{self.world.session_id}/export")
        lines = [json.loads(line) for line in export.content.splitlines()]
        for holder, key in self.dice.sample(list(_places(lines)), self.dice.randrange(3)):
            alike = [it for it in ODD_VALUES if type(it) is type(holder[key])]
            holder[key] = self.dice.choice(alike if alike and self._mostly() else ODD_VALUES)
        return "".join(json.dumps(line) + "\n" for line in lines).encode()

    def _skill(self) -> bytes:
        """A skill's archive, often with one byte changed."""
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, content in SKILL:
                archive.writestr(zipfile.ZipInfo(name), content)
        data = bytearray(file.getvalue())
        if self.dice.random() < 0.5:
            data[self.dice.randrange(len(data))] = self.dice.randrange(256)
        return bytes(data)

    def check(self, response: Any) -> None:
        request, status = response.request, response.status_code
        self.statuses[status] += 1
        self.reached.update([self.operation] if status == 200 else [])
        if request.method == "HEAD" or response.headers.get("content-type") != [JSON]:
            return
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        faults = list(self.description.faults(request.method, httpx2.URL(request.url), body, status, response.content))
        assert not faults, faults[0]
        if status == 200 and request.method != "GET":
            self._follow_up(response.json())

    def _follow_up(self, made: Any) -> None:
        """Sets what was made to work, and replaces what was used up."""
        post = self.product.http.post
        if self.operation == "agents.create":
            body = {"agent": made["id"], "environment_id": self.world.environment_id, "initial_events": [message()]}
            assert post("/v1/sessions", json=body).status_code < 500
        elif self.operation in ("sessions.create", "sessions.import", "sessions.fork"):
            assert post(f"/v1/sessions/{made['id']}/events", json={"events": [message()]}).status_code < 500
        elif self.operation == "deployments.create":
            assert post(f"/v1/deployments/{made['id']}/run").status_code < 500
        elif self.operation == "webhooks.create":
            self.product.http.delete(f"/v1/webhooks/{made['id']}").raise_for_status()
        elif self.operation.endswith(("archive", "delete", "stop", "credentials.create")):
            self.world = World(self.product, self.url)


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Each container within `holder`, with each of its keys."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
