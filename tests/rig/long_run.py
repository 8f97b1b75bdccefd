"""What the programs that try a server for minutes have in common."""

from __future__ import annotations

import argparse
import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def seeded_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    return parser


@contextmanager
def folder_kept_on_failure(name: str, seed: int | None = None) -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix=name))
    print(f"{'' if seed is None else f'seed {seed}; '}if this fails, the data and logs are in {root}", flush=True)
    yield root
    shutil.rmtree(root)
