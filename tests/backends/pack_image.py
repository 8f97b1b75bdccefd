"""Packs a root file system as an image that Docker, Podman and containerd load: pack_image.py ROOT ARCHIVE."""

import hashlib
import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

TAG = "localhost/reinsman-test:1"
UNNEEDED = ["./dev/*", "./usr/share/doc", "./usr/share/locale", "./usr/share/man", "./var/cache/apt", "./var/lib/apt"]


def main(root: str, archive: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        layer = Path(scratch, "layer.tar")
        subprocess.run(["tar", "-cf", layer, *(f"--exclude={path}" for path in UNNEEDED), "-C", root, "."], check=True)
        with layer.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            # The command makes it fit for a pod's first container too.
            "config": {"Cmd": ["sleep", "infinity"], "Env": ["PATH=/opt/image/bin:/usr/bin:/usr/sbin", "IMAGE=test"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [TAG], "Layers": [layer.name]}]
        Path(scratch, "config.json").write_text(json.dumps(config))
        Path(scratch, "manifest.json").write_text(json.dumps(manifest))
        subprocess.run(["tar", "-cf", archive, "-C", scratch, "manifest.json", "config.json", layer.name], check=True)


main(*sys.argv[1:])
