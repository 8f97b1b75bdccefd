"""A Debian machine under QEMU, reached over SSH. It has no other network."""

from __future__ import annotations

import subprocess
from contextlib import ExitStack
from pathlib import Path

from .product import free_port
from .session import wait_for


class Machine:
    """Boots the image that scripts/test-systemd made, and leaves it unchanged."""

    def __init__(self, image: Path, scratch: Path) -> None:
        self._port, self._image, self._scratch = free_port(), image, scratch
        self._open = ExitStack()
        self._start(
            *("nice", "qemu-system-x86_64", "-accel", "tcg", "-smp", "1", "-m", "2G", "-nodefaults"),
            *("-display", "none", "-serial", f"file:{scratch}/console", "-device", "virtio-rng-pci"),
            *("-kernel", f"{image}/vmlinuz", "-initrd", f"{image}/initrd.img"),
            *("-append", "root=/dev/vda rw console=ttyS0 quiet"),
            *("-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22"),
        )

    def log_in(self, user: str, *forwards: str) -> None:
        """Opens the login session in which that user's commands run."""

        def is_up() -> bool:
            probe = subprocess.run([*self._ssh(user), "systemctl is-system-running --wait"], capture_output=True)
            return bool(probe.stdout)

        wait_for(is_up, f"the machine to boot; see {self._scratch}/console", seconds=900, every=2)
        self._start(*self._ssh(user), "-M", "-N", *forwards)
        wait_for((self._scratch / user).exists, f"{user} to log in", seconds=120)

    def run(self, script: str, user: str = "root", given: bytes = b"") -> str:
        done = subprocess.run([*self._ssh(user), f"set -e\n{script}"], input=given, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode().strip()

    def close(self) -> None:
        self._open.close()

    def _start(self, *command: str) -> None:
        process = self._open.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        self._open.callback(process.terminate)

    def _ssh(self, user: str) -> list[str]:
        options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=error"]
        options += ["IdentitiesOnly=yes", "ConnectTimeout=30", f"ControlPath={self._scratch}/{user}"]
        words = ["ssh", "-F", "none", "-i", f"{self._image}/key", "-p", str(self._port)]
        return [*words, *(f"-o{option}" for option in options), f"{user}@127.0.0.1"]
