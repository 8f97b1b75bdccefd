"""One session, driven through the official SDK."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from .model import Model, bash, in_turn

T = TypeVar("T")


def wait_for(probe: Callable[[], T], what: str, seconds: float = 20, every: float = 0.03) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(every)
    return found


def text_of(event: Any) -> str:
    return "".join(block.text for block in event.content or [] if block.type == "text")


def message(text: str = "go") -> dict[str, Any]:
    return {"type": "user.message", "content": [{"type": "text", "text": text}]}


def until_idle(stream: Iterable[Any]) -> list[Any]:
    """A stream's events up to the next `session.status_idle`."""
    events = []
    for event in stream:
        events.append(event)
        if event.type == "session.status_idle":
            return events
    raise AssertionError("the stream ended before the session was idle")


@dataclass
class Session:
    api: Any
    id: str
    _stale_idle: str | None = None

    def send(self, *events: dict[str, Any]) -> Any:
        self._stale_idle = next((e.id for e in reversed(self.events("session.status_idle"))), None)
        return self.api.sessions.events.send(self.id, events=list(events))

    def tell(self, text: str = "go") -> Any:
        return self.send(message(text))

    def events(self, kind: str | None = None) -> list[Any]:
        return [e for e in self.api.sessions.events.list(self.id, limit=1000) if kind in (None, e.type)]

    def kinds(self) -> list[str]:
        return [e.type for e in self.events()]

    def retrieve(self) -> Any:
        return self.api.sessions.retrieve(self.id)

    def idle(self, seconds: float = 20) -> Any:
        """Waits until the session has gone idle after the last thing sent; returns the stop reason."""

        def settled() -> Any:
            last = next((e for e in reversed(self.events()) if e.type.startswith("session.status_")), None)
            return last and last.type == "session.status_idle" and last.id != self._stale_idle and last.stop_reason

        return wait_for(settled, "the session to go idle", seconds)

    def turn(self, text: str = "go", seconds: float = 20) -> Any:
        self.tell(text)
        return self.idle(seconds)

    def results(self) -> list[str]:
        return [text_of(e) for e in self.events("agent.tool_result")]

    def errors(self) -> list[Any]:
        return [e.error for e in self.events("session.error")]

    def run(self, model: Model, command: str) -> str:
        """Has the agent run one command in a turn of its own, and returns what it printed."""
        model.script = in_turn(bash(command))
        self.turn()
        return self.results()[-1]

    def answer(self) -> str:
        return text_of(self.events("agent.message")[-1])
