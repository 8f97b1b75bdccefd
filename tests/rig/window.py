"""A real terminal, tmux, with a shell in it. A test types, and reads what a person would see."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .model import Model
from .product import binary, clean_env, kill_together, processes_of
from .session import wait_for


class Window:
    def __init__(self, model: Model, project: Path):
        self.project, self.data = project, project.parent / "data"
        self.env = {**clean_env(model, project.parent / "home"), "SHELL": "/bin/sh", "PS1": "shell$ "}
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", str(project), "exec sh")

    def tmux(self, *args: str, text: str = "") -> str:
        # A socket's path must be short, so it is a relative one.
        command = ["tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null", *args]
        return subprocess.check_output(command, cwd=self.project.parent, env=self.env, input=text, text=True)

    def start(self, *args: str) -> None:
        self.enter("clear; " + shlex.join([binary(), *args, "--data-dir", str(self.data)]))

    def type(self, text: str) -> None:
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def enter(self, text: str) -> None:
        self.type(text + "\r")

    def paste(self, text: str) -> None:
        self.tmux("load-buffer", "-", text=text)
        self.tmux("paste-buffer", "-p")

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", str(columns), "-y", str(rows))

    @property
    def text(self) -> str:
        """The scrollback and the window."""
        return self.tmux("capture-pane", "-p", "-S", "-").rstrip() + "\n"

    def shows(self, wanted: str, times: int = 1) -> str:
        try:
            return wait_for(lambda: (text := self.text).count(wanted) >= times and text, repr(wanted)) or ""
        except BaseException:
            print(self.text)
            raise


@contextmanager
def window(model: Model, project: Path) -> Iterator[Window]:
    opened = Window(model, project)
    try:
        yield opened
    finally:
        kill_together(processes_of(opened.data))
        opened.tmux("kill-server")
