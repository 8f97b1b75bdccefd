"""Runs a workflow of 1,000 agents while the server is killed at random, and fails unless each command ran once."""

from __future__ import annotations

import random
import re
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

from rig import Call, Model, Product, Reply, Request, bash, say, wait_for
from rig.long_run import folder_kept_on_failure, seeded_parser

PATIENCE_SECONDS = 1800
PROGRAM = """
phase("Work");
const answers = await pipeline(Array(AGENTS).keys(), n => agent(`job-${n}`));
return `right: ${answers.filter((answer, n) => answer === `did ${n}`).length}.`;
"""


class Agents:
    """The model. It notes what the primary one was told at the end."""

    def __init__(self, count: int) -> None:
        self.program = PROGRAM.replace("AGENTS", str(count))
        self.right: int | None = None

    def __call__(self, request: Request) -> Reply:
        if "run_workflow" in request.tools:
            if found := re.search(r"right: (\d+)\.", request.text):
                self.right = int(found[1])
            return say("waiting") if request.step else Reply(calls=[Call("run_workflow", {"script": self.program})])
        [job] = re.findall(r"job-(\d+)", request.text)
        if request.step == 0:
            return bash(f"echo {job} >> done")
        return say(f"did {job}")


class Memory:
    """The peaks, in bytes, over all the server's lives."""

    def __init__(self, product: Product) -> None:
        self.product, self.server, self.engine = product, 0, 0

    def read(self) -> None:
        self.server = max(self.server, self.product.peak_memory())
        for child in self.product.process.children():
            with suppress(psutil.Error):
                if child.cmdline()[:1] == ["reinsman-engine"]:
                    self.engine = max(self.engine, child.memory_info().rss)


def run(root: Path, count: int, kills: int, dice: random.Random) -> str:
    agents = Agents(count)
    with closing(Model(agents, keep_bodies=False)) as model, closing(Product(model, root)) as product:
        session = product.session(product.agent(multiagent={"type": "multiagent_20261001"}))
        memory, began = Memory(product), time.monotonic()
        session.tell()
        # A kill waits for work and not for time, so a slow machine is tested as well as a fast one.
        for requests in sorted(dice.sample(range(1, 2 * count), kills)):
            wait_for(lambda due=requests: len(model.requests) >= due, "more work", PATIENCE_SECONDS, 0.002)  # type: ignore[misc]
            time.sleep(dice.uniform(0, 0.05))
            memory.read()
            product.process.kill()
            product.process.wait()
            product.start()

        def has_ended() -> bool:
            memory.read()
            return agents.right is not None and session.retrieve().status == "idle"

        wait_for(has_ended, "the run's result", PATIENCE_SECONDS, 0.1)
        seconds = time.monotonic() - began
        kinds = Counter(session.kinds())
        assert (agents.right, kinds["session.thread_created"], kinds["workflow_run.status_ended"]) == (count, count, 1)
        assert sorted(map(int, session.run(model, "cat done").split())) == list(range(count))
        assert not model.refused, model.refused
    return (
        f"{count} agents, {kills} kills, each command run once, in {seconds:.1f} s\n"
        f"at most {memory.server / 2**20:.0f} MiB in the server and {memory.engine / 2**20:.0f} MiB in the engine"
    )


def main() -> None:
    parser = seeded_parser(__doc__)
    parser.add_argument("--agents", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()
    with folder_kept_on_failure("workflow-kills", args.seed) as root:
        print(run(root, args.agents, args.kills, random.Random(args.seed)))


if __name__ == "__main__":
    main()
