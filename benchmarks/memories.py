"""How long a session's first call takes with a large memory store mounted, against one with none.

scripts/bench memories
"""

from __future__ import annotations

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from rig import Model, Product, bash, say, wait_for

ROUNDS = 15
MEMORIES = 2_000


def first_call_ms(product: Product, model: Model, resources: list[dict[str, Any]]) -> float:
    """From the model's call to its next request."""
    times = []

    def script(request: Any) -> Any:
        times.append(time.perf_counter())
        return bash("cat /mnt/memory/notes/0/0.md") if len(times) == 1 else say("done")

    model.script = script
    session = product.session(resources=resources)
    session.tell()
    # Asking the server meanwhile would take from its cores.
    wait_for(lambda: len(times) > 1, "the call", 120)
    session.idle(120)
    assert ("A fact" in session.results()[0]) == bool(resources)
    return (times[1] - times[0]) * 1000


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model()) as model,
        closing(Product(model, Path(root))) as product,
    ):
        store = product.api.memory_stores.create(name="notes").id
        for n in range(MEMORIES):
            memory = {"path": f"/{n % 20}/{n}.md", "content": f"A fact, number {n}.\n" * 20}
            product.http.post(f"/v1/memory_stores/{store}/memories", json=memory).raise_for_status()
        mounted = [{"type": "memory_store", "memory_store_id": store}]
        rounds = [[first_call_ms(product, model, resources) for resources in ([], mounted)] for _ in range(ROUNDS)]
    none, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"a median of {none:.1f} ms with none, and {many:.1f} ms with {MEMORIES} memories: {many / none:.1f} times")


if __name__ == "__main__":
    main()
