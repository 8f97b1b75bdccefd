"""What snapshots cost, each figure beside its baseline in the same run.

scripts/bench files
"""

from __future__ import annotations

import gc
import glob
import os
import random
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from rig import Model, Product, bash, cli, say, wait_for

STEPS = 200
STEP = "date +%N >> notes.txt"
MB = 1 << 20


def fill(folder: Path, files: int) -> None:
    dice = random.Random(files)
    for n in range(files):
        path = folder / f"{n // 2000}/{n // 50}/{n}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dice.randbytes(300).hex())


def git(folder: Path, *commands: str) -> None:
    for command in commands:
        identity = ["-c", "user.name=bench", "-c", "user.email=bench", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def step_times(model: Model, commands: list[str], take_turn: Callable[[], object]) -> list[float]:
    """From each of the model's calls to its next request, in milliseconds."""
    times: list[float] = []

    def script(request: Any) -> Any:
        if not request.tools:
            return say("")
        times.append(time.perf_counter())
        return bash(commands[len(times) - 1]) if len(times) <= len(commands) else say("done")

    model.script = script
    take_turn()
    assert len(times) == len(commands) + 1
    return [(later - earlier) * 1000 for earlier, later in pairwise(times)]


def in_directory(model: Model, project: Path, steps: int) -> list[float]:
    # The commands differ, or the harness would take them for a loop.
    commands = [f"{STEP} # {n}" for n in range(steps)]
    return step_times(model, commands, lambda: cli(model, project, "run", "--model", "claude-sonnet-4-5", "go"))


def directories(model: Model, root: Path) -> None:
    projects = {name: root / name / "project" for name in ("empty", "30,000 ignored files", "100,000 tracked files")}
    for project in projects.values():
        project.mkdir(parents=True)
        (project / ".gitignore").write_text("cache/\n")
    _, ignored, tracked = projects.values()
    fill(ignored / "cache", 30_000)
    fill(tracked / "src", 100_000)
    # Git reads a file again for as long as it is no older than the index.
    time.sleep(2)
    for project in projects.values():
        git(project, "init -q", "add .", "commit -qm all", "gc -q")
    first = [in_directory(model, project, 1)[0] for project in projects.values()]
    rounds = [[statistics.median(in_directory(model, it, STEPS)) for it in projects.values()] for _ in range(3)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median, cold in zip(projects, medians, first, strict=True):
        print(
            f"run, {name}: a step {median:.1f} ms, {median / medians[0]:.2f} times; the first call ever {cold:.0f} ms"
        )
    pairs = [(in_directory(model, tracked, 1)[0], timed(lambda: git(tracked, "status --short"))) for _ in range(7)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"first call of a later run: {ours:.0f} ms, and git status {theirs:.0f} ms: {ours / theirs:.2f} times")


def git_guard(model: Model, root: Path) -> None:
    project = root / "guard/project"
    project.mkdir(parents=True)
    make = "mkdir /tmp/new && seq 10000 | split -l 1 -a 4 - /tmp/new/ && rm -r /tmp/new"

    def median(*flags: str) -> float:
        run = partial(cli, model, project, "run", "--model", "claude-sonnet-4-5", *flags, "go")
        return statistics.median(step_times(model, [f"{make} # {n}" for n in range(5)], run))

    guarded, bare = median(), median("--unguarded-git")
    print(f"making and removing 10,000 files: {guarded:.0f} ms, and {bare:.0f} ms without the guard on git")


def served(model: Model, product: Product) -> None:
    make = "for d in $(seq 300); do mkdir -p node_modules/$d; seq 100 | split -l 1 - node_modules/$d/; done"
    medians = []
    for setup in ("true", make):
        session = product.session()
        commands = [setup, *(f"{STEP} # {n}" for n in range(STEPS))]
        medians.append(statistics.median(step_times(model, commands, lambda: session.turn(seconds=300))))  # noqa: B023
    print(f"served, beside 30,000 files: a step {medians[1]:.1f} ms, {medians[1] / medians[0]:.2f} times")


def small_edits(model: Model, product: Product) -> None:
    def in_database(statements: str) -> str:
        return f"python3 -c \"import sqlite3, random; db = sqlite3.connect('app.db'); {statements}; db.commit()\""

    rows = "((i, ' '.join(str(random.random()) for _ in range(10))) for i in range(190000))"
    edits = {
        "a line put first in 20 MB of text": ("seq -f '%.0f,a,row' 1500000 > data.csv", 'sed -i "1i $RANDOM" data.csv'),
        "50 rows of a 40 MB database": (
            in_database(
                "db.execute('create table t (id integer primary key, n, text)'); "
                f"db.executemany('insert into t values (?, 0, ?)', {rows})"
            ),
            in_database(
                "db.executemany('update t set n = n + 1 where id = ?', "
                "[(random.randrange(190000),) for _ in range(50)])"
            ),
        ),
    }

    def stored() -> int:
        with closing(sqlite3.connect(product.data / "snapshots/objects.db")) as db:
            return int(
                db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
            )

    for name, (make, edit) in edits.items():
        session = product.session()
        step_times(model, [make], lambda: session.turn(seconds=300))  # noqa: B023
        before = stored()
        step_times(model, [f"{edit} # {n}" for n in range(10)], lambda: session.turn(seconds=300))  # noqa: B023
        print(f"{name}: {(stored() - before) / 10_000:.0f} KB stored")


def collection(model: Model, product: Product) -> None:
    def short_session() -> list[float]:
        """Without its first call, which starts the sandbox."""
        session = product.session()
        model.requests.clear()
        return step_times(model, [f"{STEP} # {n}" for n in range(100)], lambda: session.turn(seconds=300))[1:]

    deleted = product.session()
    step_times(model, [f"head -c 10M /dev/urandom > f # {n}" for n in range(45)], lambda: deleted.turn(seconds=300))
    calm = [step for _ in range(5) for step in short_session()]
    usual = statistics.median(calm)
    product.api.sessions.delete(deleted.id)
    database = product.data / "snapshots/objects.db"
    before = database.stat().st_size
    # The snapshots of a deleted session are kept for an hour.
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    later = {"LD_PRELOAD": library, "FAKETIME": "+2h", "DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    start = time.perf_counter()
    command = [os.environ["REINSMAN_BIN"], "sessions", "tidy", "--data-dir", str(product.data)]
    with subprocess.Popen(command, env=product.env | later) as tidy:
        during: list[float] = []
        while tidy.poll() is None:
            during += short_session()
    wait_for(lambda: before - database.stat().st_size > 400 * MB, "the room")
    print(
        f"erasing 450 MiB in {time.perf_counter() - start:.1f} s: another session's worst step of {len(during)} "
        f"{max(during):.0f} ms, {max(during) / usual:.0f} times its usual {usual:.1f} ms; "
        f"before, the worst of {len(calm)} was {max(calm):.0f} ms"
    )


def main() -> None:
    # A pause of the model's would count as the runtime's.
    gc.disable()
    with tempfile.TemporaryDirectory() as root, closing(Model()) as model:
        for measure in (served, small_edits, collection):
            with closing(Product(model, Path(root) / measure.__name__)) as product:
                measure(model, product)
        git_guard(model, Path(root))
        directories(model, Path(root))


if __name__ == "__main__":
    main()
