"""The binary, and the lines that go to and from it. Its `stdio.rs` describes them."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from ._values import Error, Json

_SECONDS_TO_CLOSE = 15


class Process:
    """Two threads do all the reading and writing, so sending never blocks and is safe in a signal handler."""

    def __init__(self, settings: Json, flags: list[str]) -> None:
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._waiting: dict[int, Callable[[Json], object]] = {}
        self._ids = itertools.count(1)
        self._failure: Json | None = None
        self._has_ended = False
        self._owner = os.getpid()
        self.send(settings)
        command = [_binary(), "stdio", *flags]
        try:
            # In a session of its own, Ctrl-C reaches this program alone, which then cancels the turn.
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise Error(f"cannot start {command[0]}: {error.strerror}", "process") from error
        self._reader = threading.Thread(target=self._read, args=[self._child.stdout], daemon=True)
        self._writer = threading.Thread(target=self._write, args=[self._child.stdin], daemon=True)
        self._reader.start()
        self._writer.start()

    def send(self, message: Json) -> None:
        self._outbox.put(_encode(message))

    def request(self, message: Json, deliver: Callable[[Json], object]) -> int:
        """`deliver` is given each line about it, on another thread, up to one with a `result` or an `error`."""
        if os.getpid() != self._owner:
            raise Error("an agent cannot be used in a fork of the process that made it", "process")
        number = next(self._ids)
        line = _encode(message | {"id": number})
        self._waiting[number] = deliver
        self._outbox.put(line)
        if self._has_ended:
            self._fail(number)
        return number

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        self._failure = self._failure or {"kind": "session", "message": "the agent is closed"}
        self.send({"method": "close"})
        # The garbage collector calls this on whichever thread it likes.
        if threading.current_thread() not in (self._reader, self._writer):
            self._reader.join(_SECONDS_TO_CLOSE)
            self._child.kill()

    def _write(self, stdin: IO[bytes]) -> None:
        with suppress(BrokenPipeError), stdin:
            while line := self._outbox.get():
                # Not through the buffer, whose content a fork would write again.
                rest = memoryview(line)
                while rest:
                    rest = rest[os.write(stdin.fileno(), rest) :]

    def _read(self, stdout: IO[bytes]) -> None:
        try:
            with stdout:
                for text in stdout:
                    self._deliver(json.loads(text))
        except ValueError:
            # It died in the middle of a line, or is some other program.
            self._child.kill()
        self._outbox.put(None)
        ended = f"{_binary()} ended with status {self._child.wait()}"
        self._failure = self._failure or {"kind": "process", "message": ended}
        self._has_ended = True
        for number in list(self._waiting):
            self._fail(number)

    def _deliver(self, line: Json) -> None:
        if "id" not in line:
            self._failure = line["error"]
        elif "result" in line or "error" in line:
            self._waiting.pop(line["id"])(line)
        else:
            self._waiting[line["id"]](line)

    def _fail(self, number: int) -> None:
        if deliver := self._waiting.pop(number, None):
            deliver({"error": self._failure})


def _encode(message: Json) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")

    try:
        return json.dumps(message, ensure_ascii=False, allow_nan=False, default=plain).encode(errors="replace") + b"\n"
    except (TypeError, ValueError) as error:
        raise Error(str(error)) from error


def _binary() -> str:
    """The one that was installed with this package, whether or not its environment is active."""
    if named := os.environ.get("REINSMAN_BIN"):
        return named
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # `pip install --target` has its `bin` inside, and all else has it beside `lib/python3.N/site-packages`.
    prefix = "../../.." if site.endswith(("/site-packages", "/dist-packages")) else "."
    installed = [os.path.normpath(os.path.join(site, folder, "bin/reinsman")) for folder in (".", prefix)]
    return next(filter(os.path.isfile, installed), "reinsman")
