"""How long the call that forks a served session takes, by the size of its workspace.

scripts/bench fork
"""

from __future__ import annotations

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from rig import Model, Product, Session, bash, steps

ROUNDS = 51
SIZES = (10, 1_000, 20_000)


def filled(product: Product, model: Model, files: int) -> Session:
    session = product.session()
    model.script = steps(bash(f"head -c {files * 2000} /dev/urandom | split -b 2000 -a 5"))
    session.turn(seconds=300)
    assert len(product.http.get(f"/v1/sessions/{session.id}/tree").json()["data"]) == files
    return session


def fork_ms(product: Product, session: Session) -> float:
    start = time.perf_counter()
    product.http.post(f"/v1/sessions/{session.id}/fork", json={}).raise_for_status()
    return (time.perf_counter() - start) * 1000


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model()) as model,
        closing(Product(model, Path(root))) as product,
    ):
        sessions = [filled(product, model, files) for files in SIZES]
        rounds = [[fork_ms(product, session) for session in sessions] for _ in range(ROUNDS)]
    for files, times in zip(SIZES, zip(*rounds, strict=True), strict=True):
        print(f"{files:6} files: a median of {statistics.median(times):5.1f} ms")


if __name__ == "__main__":
    main()
