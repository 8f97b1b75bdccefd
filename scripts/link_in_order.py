#!/usr/bin/env python3
"""The linker of the released binary. It puts the functions that a run calls side by side.

They are a sixth of the code. The kernel maps a program in runs of 64 KB, so when they are scattered, a run maps nearly
all of it. This links once, watches two runs under Valgrind, and links again with the functions that they called first.
"""

import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from rig import Call, Model, Reply, bash, in_turn, say
from rig.product import MODEL, clean_env

WORK = (
    Reply(calls=[Call("glob", {"pattern": "*.md"}), Call("read", {"file_path": "notes.md"})]),
    Reply(calls=[Call("edit", {"file_path": "notes.md", "old_string": "one", "new_string": "one more"})]),
    bash("mkdir -p build && ls -l /usr/bin >build/list && head -n 40 build/list && git status --short"),
    say("I have edited **notes.md**, and made `build/list`."),
)


def called_functions(program: Path, root: Path) -> list[str]:
    """Those of a later run come first, and then those that only the first needs."""
    project = root / "project"
    subprocess.run(["git", "init", "--quiet", project], check=True)
    (project / "notes.md").write_text("one\n")
    watch = ["valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    names: list[str] = []
    for report in (root / "first", root / "later"):
        with closing(Model(in_turn(*WORK))) as model:
            subprocess.run(
                [*watch, f"--callgrind-out-file={report}", program, "run", "--model", MODEL, "Edit my notes."],
                cwd=project,
                env=clean_env(model, root / "home"),
                stdin=subprocess.DEVNULL,
                check=True,
            )
        names[:0] = re.findall(r"^fn=([^'\n]+)", report.read_text(), re.MULTILINE)
    return list(dict.fromkeys(names))


def main() -> None:
    link = ["cc", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        program, compiled, order = root / "reinsman", root / "reinsman.o", root / "order"
        with_names = [word for word in link if word != "-Wl,--strip-all"]
        subprocess.run([*with_names, "-o", program, f"-Wl,--lto-obj-path={compiled}"], check=True)
        order.write_text("\n".join(called_functions(program, root)))
        # The first link has compiled the program, which takes minutes.
        again = [compiled if word.endswith(".rcgu.o") else word for word in link]
        subprocess.run([*again, f"-Wl,--symbol-ordering-file={order},--no-warn-symbol-ordering"], check=True)


if __name__ == "__main__":
    main()
