"""From `import` to the model's first request, for an agent with one function as a tool.

scripts/bench first_request
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from rig import Model, binary
from rig.product import MODEL, clean_env

RUNS = 7
ROOT = Path(__file__).resolve().parents[1]
# Each program prints when it began, on the clock that the model reads.
START = "import time; print(time.perf_counter(), flush=True)\n"
ADD = 'def add(a: int, b: int) -> int:\n    """Adds two numbers."""\n    return a + b\n'
OURS = f"{START}import reinsman\n{ADD}reinsman.Agent(model='{MODEL}', tools=[add]).run('go'"
PROGRAMS = {
    "strands": f"""{START}from strands import tool
from strands_harness import create_harness
{ADD}create_harness(model='anthropic/{MODEL}', tools=[tool(add)], callback_handler=None)('go')""",
    "strands-bare": f"""{START}from strands import Agent, tool
from strands.models.anthropic import AnthropicModel
{ADD}Agent(AnthropicModel(model_id='{MODEL}', max_tokens=1000), tools=[tool(add)], callback_handler=None)('go')""",
    "python": OURS + ")",
    # A tuple is not one of JSON's types, so this pays for importing pydantic.
    "python-pydantic": OURS + ", output=tuple[int, int])",
}
TYPESCRIPT = f"""console.log(Number(process.hrtime.bigint()) / 1e9);
const {{ Agent, tool }} = await import(process.argv[1]);
const input = {{ type: "object", properties: {{ a: {{ type: "integer" }}, b: {{ type: "integer" }} }} }};
await new Agent({{ model: "{MODEL}", tools: [tool(({{ a, b }}) => a + b, {{ name: "add", input }})] }}).run("go");"""


def build_packages(folder: Path) -> Path:
    shutil.copytree(ROOT / "python/reinsman", folder / "reinsman")
    shutil.copy(ROOT / "typescript/package.json", folder)
    compiler = ROOT / "typescript/node_modules/.bin/tsc"
    subprocess.run([compiler, "--project", ROOT / "typescript", "--outDir", folder / "dist"], check=True)
    return folder


def once(command: list[str], packages: Path) -> float:
    with tempfile.TemporaryDirectory() as root, closing(Model()) as model:
        env = clean_env(model, Path(root, "home")) | {"REINSMAN_BIN": binary(), "PYTHONPATH": str(packages)}
        Path(root, "work").mkdir()
        done = subprocess.run(command, cwd=Path(root, "work"), env=env, capture_output=True, text=True, check=False)
        assert model.turns, done.stderr[-2000:]
        return (model.turns[0].received - float(done.stdout.split()[0])) * 1e3


def main() -> None:
    python = os.environ.get("PEER_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        packages = build_packages(Path(folder))
        commands = {name: [python, "-c", program] for name, program in PROGRAMS.items()}
        commands["typescript"] = ["node", "--input-type=module", "--eval", TYPESCRIPT, str(packages / "dist/index.js")]
        # The first round fills caches. All take turns, so that a busy moment does not fall on one.
        _, *rounds = [{name: once(it, packages) for name, it in commands.items()} for _ in range(RUNS + 1)]
    figures = {name: median(it[name] for it in rounds) for name in commands}
    for name, figure in figures.items():
        print(f"{name:16} {figure:6.0f} ms  {figure / figures['strands']:.3f} of strands")


if __name__ == "__main__":
    main()
