"""The agent for programs that block."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from queue import SimpleQueue
from typing import Any

from ._base import Base, Images, Turn, message, streaming, verdict
from ._tools import reply_with, reply_with_error
from ._values import Answer, Error, Event, Json, OnClash, Rewound, T, read, read_approval, read_rewound, result_of


class Agent(Base):
    """One session: a conversation with a model that works in a directory, in a sandbox.

    Its tools and `approve` run on the thread that waits for the turn.
    """

    def run(self, prompt: str, *, images: Images = (), output: type[T] | Json | None = None) -> Answer[T]:
        """Sends a message, and works until the model has answered it. `output` is a type or a JSON Schema."""
        return self._finish(self._turn(message("run", prompt, images), output))

    def resume(self, *, output: type[T] | Json | None = None) -> Answer[T]:
        """Finishes the last turn, whatever stopped it. A finished one gives its answer, unless that is typed."""
        return self._finish(self._turn({"method": "resume"}, output))

    def stream(
        self, prompt: str | None = None, *, images: Images = (), output: type[T] | Json | None = None
    ) -> Generator[Event | Answer[T], None, None]:
        """The events of a `run`, or with no prompt of a `resume`, and last its answer. Leaving early cancels."""
        return self._follow(self._turn(streaming(prompt, images), output))

    def steer(self, prompt: str, *, images: Images = ()) -> bool:
        """Adds a message to the turn under way. With no such turn, nothing is sent and this is `False`."""
        return bool(self._ask(message("steer", prompt, images)))

    def undo(self, *, dry_run: bool = False, on_clash: OnClash = "refuse") -> Rewound:
        """Takes back the last turn, and what the agent did to the files in it. Everyone else's changes stay."""
        return read_rewound(self._ask({"method": "undo", "dry_run": dry_run, "on_clash": on_clash}))

    def redo(self, *, dry_run: bool = False, on_clash: OnClash = "refuse") -> Rewound:
        """Takes back the last undo, unless a turn has followed it."""
        return read_rewound(self._ask({"method": "redo", "dry_run": dry_run, "on_clash": on_clash}))

    def session_id(self) -> str:
        """What `Agent(session=...)` and `reinsman run --resume` take. It is stored with the first message."""
        return str(self._ask({"method": "session_id"}))

    def close(self) -> None:
        """Cancels, ends the sandbox, and lets another agent take the session up. So does dropping the agent."""
        self.cancel()
        self._process.close()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        names = [f"the tool {it.name!r}" for it in self._tools.values() if it.is_async]
        names += ["`approve`"] if inspect.iscoroutinefunction(self._approve) else []
        if names:
            raise Error(f"{names[0]} is async, so it needs an AsyncAgent")

    def _opened(self) -> None:
        # A wrong setting is raised where it was written.
        self.session_id()

    def _ask(self, request: Json) -> Any:
        inbox: SimpleQueue[Json] = SimpleQueue()
        self._process.request(request, inbox.put)
        return result_of(inbox.get())

    def _finish(self, turn: Turn) -> Answer[Any]:
        [answer] = self._follow(turn)
        assert isinstance(answer, Answer), "a turn that wants no events gets none"
        return answer

    def _follow(self, turn: Turn) -> Generator[Event | Answer[Any], None, None]:
        inbox: SimpleQueue[Json] = SimpleQueue()
        try:
            turn.begin(inbox.put)
            while "event" in (line := inbox.get()) or "question" in line:
                if "event" in line:
                    yield read(line["event"])
                elif turn.is_live:
                    turn.reply(line, self._reply(line))
            yield turn.answer(line)
        finally:
            turn.cancel()

    def _reply(self, question: Json) -> Json:
        if "approval" in question:
            return verdict(self._approve and self._approve(read_approval(question["approval"])))
        try:
            output = self._tools[question["function"]["tool"]].call(question["function"]["input"])
            if inspect.isawaitable(output):
                raise TypeError("this tool is async, so it needs an AsyncAgent")
            return reply_with(output)
        except Exception as error:
            return reply_with_error(error)
