"""A pytest plugin that makes every case a check of `/openapi.json` and of the SDK's coverage too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import httpx2
import pytest

from . import sdk
from .openapi import JSON, Description
from .product import Product

CALLS = pytest.StashKey[dict[str, sdk.Use]]()
DESELECTED = pytest.StashKey[bool]()
# The files that the SDK's coverage does not depend on.
REST = re.compile(
    "test_(attach|bindings|bucket|chat|command_line|console|database_url|doors|editors|evals|git|hooks|sprint|tutorial"
    "|undo)"
)


class Traffic:
    """Checks each exchange of the rig's clients that is answered in JSON."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self._description: Description | None = None

    def observe(self, response: httpx2.Response) -> None:
        request = response.request
        is_download = "content-disposition" in response.headers
        if response.headers.get("content-type") != JSON or is_download or request.method == "HEAD":
            return
        if not self._description:
            self._description = Description(httpx2.get(request.url.join("/openapi.json"), trust_env=False).json())
        body = request.content if isinstance(request.stream, httpx2.ByteStream) else b""
        faults = self._description.faults(request.method, request.url, body, response.status_code, response.read())
        self.faults += [f"{request.method} {request.url.path}: {fault}" for fault in faults]


TRAFFIC = Traffic()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--half", choices=["sdk", "rest"], help="run one of two halves, which can run side by side")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[CALLS] = sdk.record_calls()
    Product.observers.append(TRAFFIC.observe)


def pytest_deselected(items: list[pytest.Item]) -> None:
    for item in items:
        item.config.stash[DESELECTED] = True


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if half := config.getoption("half"):
        items[:] = [item for item in items if bool(REST.match(item.path.name)) == (half == "rest")]
    items.sort(key=lambda item: "sdk_calls" in item.fixturenames)


@pytest.fixture
def sdk_calls(request: pytest.FixtureRequest) -> dict[str, sdk.Use]:
    """What all the other cases called. A case that takes this runs last, and only if they all ran and passed."""
    config = request.config
    is_narrowed = config.stash.get(DESELECTED, False) or any(map(config.getoption, ["ignore", "ignore_glob", "lf"]))
    if is_narrowed or not any(Path(__file__).parent.is_relative_to(Path(arg).resolve()) for arg in config.args):
        pytest.skip("it needs the whole suite")
    if request.session.testsfailed:
        pytest.skip("a case that failed may not have made its calls")
    return config.stash[CALLS]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Iterator[None]:
    try:
        result = yield
    finally:
        faults, TRAFFIC.faults = TRAFFIC.faults, []
    assert not faults, f"the server and /openapi.json disagree: {faults[0]}"
    return result
