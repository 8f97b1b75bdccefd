"""Whether a step's cost grows with the log: 5,000 steps in a window of 20,000 tokens, then the first result again.

scripts/bench long_session
"""

from __future__ import annotations

import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from overhead import gaps_ms
from rig import Call, Model, Product, Reply, Request, bash, say, wait_for

STEPS, WINDOW, SAMPLE = 5000, 20_000, 500


class Script:
    """Counts its own steps, since compaction takes the earlier ones out of the conversation."""

    def __init__(self) -> None:
        self.steps, self.read_back = 0, ""

    def __call__(self, request: Request) -> Reply:
        if not request.tools:
            return say("The task is to run one numbered command after another. Each so far printed its numbers. " * 3)
        self.steps += 1
        if self.steps == 1:
            return Reply(calls=[Call("bash", {"command": "echo first-$((6 * 7))"}, id="toolu_first")])
        if self.steps <= STEPS:
            return bash(f"seq {self.steps + 10**4} {self.steps + 10**4 + 160}")
        if self.steps == STEPS + 1:
            assert "first-42" not in request.text, "the first result never left the view"
            return Reply(calls=[Call("retrieve_context", {"reference": "toolu_first"})])
        self.read_back = request.results[-1]
        return say("done")


def main() -> None:
    script = Script()
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model(script, keep_bodies=False)) as model,
        closing(Product(model, Path(root))) as product,
    ):
        model.window = WINDOW
        product.session(product.agent({"context": {"window_tokens": WINDOW}})).tell()
        assert "first-42" in wait_for(lambda: script.read_back, "the last step", 900, every=0.5)
        gaps = gaps_ms(model.turns)
    early, late = median(gaps[:SAMPLE]), median(gaps[-SAMPLE:])
    print(f"first {SAMPLE} steps {early:.2f} ms, last {late:.2f} ms ({late / early:.2f} times)")


if __name__ == "__main__":
    main()
