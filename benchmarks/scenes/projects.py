"""Large directories: a repository of real files, a tree of dependencies, skills and notes, and a suite of tasks."""

from __future__ import annotations

import itertools
import shutil
import sys
from pathlib import Path

from files import git
from rig import bash

from .bench import Bench, Scene, call
from .resources import manual


def copy_sources(folder: Path, count: int) -> None:
    """Real code, which every machine that runs this has: that of the packages of the tests."""
    sources = sorted(Path(sys.prefix).rglob("*.py"))
    for n, source in zip(range(count), itertools.cycle(sources), strict=False):
        path = folder / str(n // len(sources)) / str(source.relative_to(sys.prefix)).rpartition("site-packages/")[2]
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)


def repository(bench: Bench, count: int) -> None:
    copy_sources(bench.project, count)
    git(bench.project, "init -q", "add .", "commit -qm all")
    with bench.case("the first run"):
        bench.run(bash("touch new"))
    searches = {
        "a later run": [bash("touch newer")],
        "a run of 20 steps": [bash(f"echo {n} > new") for n in range(20)],
        "glob": [call("glob", pattern="**/*.py")],
        "grep, finding nothing": [call("grep", pattern="quince[0-9]")],
        "grep, finding much": [call("grep", pattern="import")],
        "a run that changes a tenth": [bash("git ls-files | sed -n '1~10p' | xargs sed -i '1i # changed'")],
    }
    for name, replies in searches.items():
        with bench.case(name):
            bench.run(*replies)
    session = bench.last_run()
    bench.commands("sessions diff ID", "undo", "sessions export ID --files", ID=session)
    export = (bench.root / "output").rename(bench.root / "export.jsonl")
    bench.commands("sessions import FILE --dir DIR", FILE=export, DIR=bench.root / "imported")
    bench.commands(
        "sessions fork ID --dir DIR", "sessions replay ID --ignore-files", ID=session, DIR=bench.root / "fork"
    )


def dependencies(bench: Bench, count: int) -> None:
    session = bench.session()
    make = f"for d in $(seq {count // 100}); do mkdir -p node_modules/$d; seq 100 | split -l 1 - node_modules/$d/; done"
    with bench.case("a turn that makes them"):
        bench.turn(session, bash(f"git init -q; echo node_modules > .gitignore; {make}"))
    with bench.case("a turn of 20 steps"):
        bench.turn(session, *(bash(f"ls # {n}") for n in range(20)))
    bench.reads({"the diff": f"{session}/diff?patch=true", "the tree": f"{session}/tree?path=node_modules"})
    with bench.case("fork"):
        fork = f"sessions/{bench.post(f'{session}/fork')['id']}"
    with bench.case("the fork's first turn"):
        bench.turn(fork, bash("ls"))
    with bench.case("deleting it"):
        bench.delete(fork)


def skills(bench: Bench, count: int) -> None:
    (notes := bench.project / ".agent/memory").mkdir(parents=True)
    (notes / "notes.md").write_text("".join(f"- Job {n} needs the flag number {n}.\n" for n in range(10 * count)))
    for n in range(count):
        (skill := bench.project / f".agents/skills/skill-{n}").mkdir(parents=True)
        (skill / "SKILL.md").write_bytes(manual(f"skill-{n}"))
        (package := bench.project / f"packages/{n}").mkdir(parents=True)
        (package / "AGENTS.md").write_text(f"Test package {n} before a commit.\n")
    with bench.case("a run with no step"):
        bench.run()
    with bench.case("a run of 20 steps"):
        bench.run(*(bash(f"echo {n}") for n in range(20)))
    with bench.case("a run that reads in a tenth of the packages"):
        bench.run(*(call("read", file_path=f"packages/{n}/AGENTS.md") for n in range(0, count, 10)))


def evals(bench: Bench, count: int) -> None:
    for n in range(count):
        (task := bench.project / f"suite/task-{n}").mkdir(parents=True)
        (task / "task.toml").write_text('prompt = "Do nothing."\nchecks = ["true"]\n')
    bench.script()
    bench.commands("eval suite --repeats 1", "history")
    report = bench.get("evals")["data"][0]["id"]
    bench.reads({"the list of reports": "evals", "the report": f"evals/{report}", "the history": "history"})


SCENES = [
    Scene(repository, 20_000, "files of real code"),
    Scene(dependencies, 30_000, "ignored files in a served session"),
    Scene(skills, 1_000, "skills and packages with instructions, and ten times as many notes"),
    Scene(evals, 100, "tasks"),
]
