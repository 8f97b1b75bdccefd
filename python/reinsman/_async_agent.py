"""The agent for asyncio."""

from __future__ import annotations

import asyncio
import inspect
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

from ._base import Base, Images, Turn, message, streaming, verdict
from ._tools import reply_with, reply_with_error
from ._values import Answer, Event, Json, OnClash, Rewound, T, read, read_approval, read_rewound, result_of


class AsyncAgent(Base):
    """`Agent` with methods to await. A wrong setting is raised by the first of them.

    A tool or an `approve` that is async runs as a task, which a cancel cancels. Any other runs on a thread.
    """

    async def run(self, prompt: str, *, images: Images = (), output: type[T] | Json | None = None) -> Answer[T]:
        """Sends a message, and works until the model has answered it. `output` is a type or a JSON Schema."""
        return await self._finish(self._turn(message("run", prompt, images), output))

    async def resume(self, *, output: type[T] | Json | None = None) -> Answer[T]:
        """Finishes the last turn, whatever stopped it. A finished one gives its answer, unless that is typed."""
        return await self._finish(self._turn({"method": "resume"}, output))

    def stream(
        self, prompt: str | None = None, *, images: Images = (), output: type[T] | Json | None = None
    ) -> AsyncGenerator[Event | Answer[T], None]:
        """The events of a `run`, or with no prompt of a `resume`, and last its answer. Leaving early cancels."""
        turn = self._turn(streaming(prompt, images), output)
        events = self._follow(turn)
        # asyncio closes a dropped generator only later, when the next turn may have been asked for.
        weakref.finalize(events, turn.cancel)
        return events

    async def steer(self, prompt: str, *, images: Images = ()) -> bool:
        """Adds a message to the turn under way. With no such turn, nothing is sent and this is `False`."""
        return bool(await self._ask(message("steer", prompt, images)))

    async def undo(self, *, dry_run: bool = False, on_clash: OnClash = "refuse") -> Rewound:
        """Takes back the last turn, and what the agent did to the files in it. Everyone else's changes stay."""
        return read_rewound(await self._ask({"method": "undo", "dry_run": dry_run, "on_clash": on_clash}))

    async def redo(self, *, dry_run: bool = False, on_clash: OnClash = "refuse") -> Rewound:
        """Takes back the last undo, unless a turn has followed it."""
        return read_rewound(await self._ask({"method": "redo", "dry_run": dry_run, "on_clash": on_clash}))

    async def session_id(self) -> str:
        """What `AsyncAgent(session=...)` and `reinsman run --resume` take. It is stored with the first message."""
        return str(await self._ask({"method": "session_id"}))

    async def close(self) -> None:
        """Cancels, ends the sandbox, and lets another agent take the session up. So does dropping the agent."""
        self.cancel()
        await asyncio.to_thread(self._process.close)

    async def __aenter__(self) -> AsyncAgent:
        await self.session_id()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _ask(self, request: Json) -> Any:
        inbox: asyncio.Queue[Json] = asyncio.Queue()
        self._process.request(request, _from_any_thread(inbox))
        return result_of(await inbox.get())

    async def _finish(self, turn: Turn) -> Answer[Any]:
        [answer] = [event async for event in self._follow(turn)]
        assert isinstance(answer, Answer), "a turn that wants no events gets none"
        return answer

    async def _follow(self, turn: Turn) -> AsyncGenerator[Event | Answer[Any], None]:
        inbox: asyncio.Queue[Json] = asyncio.Queue()
        tasks: list[asyncio.Task[None]] = []

        async def answer(question: Json) -> None:
            try:
                if turn.is_live:
                    turn.reply(question, await self._reply(question))
            except (Exception, asyncio.CancelledError) as error:
                inbox.put_nowait({"raised": error})

        try:
            turn.begin(_from_any_thread(inbox))
            while "event" in (line := await inbox.get()) or "question" in line:
                if "event" in line:
                    yield read(line["event"])
                else:
                    tasks = [task for task in tasks if not task.done()] + [asyncio.create_task(answer(line))]
            if "raised" in line:
                raise line["raised"]
            result = turn.answer(line)
        finally:
            turn.cancel()
            for task in tasks:
                task.cancel()
        yield result

    async def _reply(self, question: Json) -> Json:
        if "approval" in question:
            approve, approval = self._approve, read_approval(question["approval"])
            return verdict(approve and await _call(approve, approval, inspect.iscoroutinefunction(approve)))
        try:
            tool = self._tools[question["function"]["tool"]]
            return reply_with(await _call(tool.call, question["function"]["input"], tool.is_async))
        except Exception as error:
            return reply_with_error(error)


async def _call(function: Callable[[Any], object], argument: object, is_async: bool) -> object:
    output = function(argument) if is_async else await asyncio.to_thread(function, argument)
    return await output if inspect.isawaitable(output) else output


def _from_any_thread(inbox: asyncio.Queue[Json]) -> Callable[[Json], None]:
    loop = asyncio.get_running_loop()

    def deliver(line: Json) -> None:
        # The loop may have been closed while a cancelled turn was ending.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(inbox.put_nowait, line)

    return deliver
