"""What `Agent` and `AsyncAgent` share, which is all but the waiting."""

from __future__ import annotations

import base64
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _schemas
from ._process import Process
from ._tools import Tool, tool
from ._values import Answer, Approval, Error, Json, read, result_of

Path = str | os.PathLike[str]
Images = Iterable[Path | bytes]


class Turn:
    def __init__(self, process: Process, live: set[Turn], request: Json, output: object) -> None:
        self._parse: Callable[[Any], Any] | None
        schema, self._parse = (None, None) if output is None else _schemas.of_output(output)
        self._process, self._live, self._request = process, live, request | {"schema": schema}
        self._id = 0

    @property
    def is_live(self) -> bool:
        """A question that was on its way at a cancel is not to be acted on."""
        return self in self._live

    def begin(self, deliver: Callable[[Json], object]) -> None:
        self._id = self._process.request(self._request, deliver)
        self._live.add(self)

    def cancel(self) -> None:
        if self.is_live:
            self._live.discard(self)
            self._process.send({"method": "cancel", "to": self._id})

    def reply(self, question: Json, reply: Json) -> None:
        self._process.send({"method": "reply", "to": question["question"], **reply})

    def answer(self, line: Json) -> Answer[Any]:
        self._live.discard(self)
        answer: Answer[Any] = read(result_of(line))
        try:
            answer.output = self._parse and self._parse(answer.output)
        except ValueError as error:
            raise Error(f"model: no valid result: {error}", "no_result") from error
        return answer


class Base:
    def __init__(
        self,
        *,
        tools: Iterable[Callable[..., Any] | Tool] = (),
        model: str | None = None,
        system: str | None = None,
        config: Mapping[str, Any] | Path | None = None,
        directory: Path | None = None,
        data_dir: Path | None = None,
        session: str | None = None,
        approve: Callable[[Approval], object] | None = None,
    ) -> None:
        """
        Args:
            tools: Functions that the model may call. They run in this process, outside the sandbox.
            model: Such as `claude-sonnet-5-5` or `ollama/qwen3`. By default, the best that the environment offers.
            system: Instructions, which extend the harness's own.
            config: The configuration document, or the path of a TOML or JSON file that holds it.
            directory: Where a new session works. By default, the current directory.
            data_dir: Where sessions are kept. By default, `~/.local/share/reinsman`.
            session: The id of a stored session to take up.
            approve: Returns `True` to allow. Anything else denies, and a string tells the model why.
        """
        made = [it if isinstance(it, Tool) else tool(it) for it in tools]
        self._tools = {it.name: it for it in made}
        self._approve = approve
        self._turns: set[Turn] = set()
        self._check()
        fields = ("name", "description", "schema", "needs_approval")
        settings = {
            "tools": [{field: getattr(it, field) for field in fields} for it in made],
            "model": model,
            "system": system,
            "config": config,
            "directory": directory,
            "session": session,
            "can_approve": approve is not None,
        }
        self._process = Process(settings, [] if data_dir is None else [f"--data-dir={os.fspath(data_dir)}"])
        weakref.finalize(self, self._process.close)
        self._opened()

    def cancel(self) -> None:
        """Interrupts the turn under way. It is safe from any thread, and any number of times."""
        for turn in self._turns.copy():
            turn.cancel()

    def _check(self) -> None:
        pass

    def _opened(self) -> None:
        pass

    def _turn(self, request: Json, output: object) -> Turn:
        return Turn(self._process, self._turns, request, output)


def streaming(prompt: str | None, images: Images) -> Json:
    request = {"method": "resume"} if prompt is None and not images else message("run", prompt or "", images)
    return request | {"wants_events": True}


def message(method: str, prompt: str, images: Images) -> Json:
    if isinstance(images, str | bytes | os.PathLike):
        raise Error("images: expected a list of paths or bytes")
    return {"method": method, "prompt": prompt, "images": [_image(image) for image in images]}


def _image(image: Path | bytes) -> Json:
    if isinstance(image, str | os.PathLike):
        return {"path": os.path.abspath(image)}
    return {"base64": base64.b64encode(image).decode()}


def verdict(given: object) -> Json:
    return {"is_ok": given is True, "text": given if isinstance(given, str) and given else "no."}
