"""A small disk that only the server under test has mounted."""

from __future__ import annotations

import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from .product import binary


class Disk:
    """A tmpfs at `path`, in a mount namespace that lasts until `close`."""

    def __init__(self, path: Path, mebibytes: int) -> None:
        path.mkdir()
        mount = f'mount -t tmpfs -o size={mebibytes}m tmpfs "$0" && echo && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(path)]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout
        assert self._holder.stdout.readline(), "cannot mount a tmpfs"
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--user", "--mount", "--preserve-credentials"]
        self._path = path
        self.files = Path(f"/proc/{self._holder.pid}/root{path}")

    def launcher(self, script: Path) -> str:
        """Writes a stand-in for the binary, which runs it with this disk mounted."""
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*self._enter, binary()])} "$@"\n')
        script.chmod(0o755)
        return str(script)

    def fill(self) -> None:
        with suppress(OSError), (self.files / "ballast").open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(1 << 20))

    def free(self) -> None:
        (self.files / "ballast").unlink()

    def protect(self) -> None:
        """Makes it read-only. The kernel allows that only while no file is open for writing."""
        self._remount("ro")

    def cover(self) -> None:
        """Makes it read-only for all but the files that are open already."""
        self._run("mount", "--bind", "-o", "ro", str(self._path))

    def unprotect(self) -> None:
        self._remount("rw")

    def uncover(self) -> None:
        self._run("umount", "--lazy")

    def _remount(self, mode: str) -> None:
        # The present options name a user id that the namespace may not have.
        self._run("mount", "--options-mode", "ignore", "-o", f"remount,{mode}")

    def _run(self, *command: str) -> None:
        subprocess.run([*self._enter, *command, str(self._path)], check=True)

    def close(self) -> None:
        self._holder.communicate()
