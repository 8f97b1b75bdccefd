"""The packages for Python and TypeScript."""

from __future__ import annotations

import sys
from pathlib import Path

from first_request import build_packages
from rig import Call, binary, say

from .bench import Bench, Scene, call
from .tools import LINE, in_hundreds, in_words

# Each takes the number of its tools, and the lengths of its prompt and of a tool's result.
PYTHON = """
import sys, reinsman
tools, prompt, result = map(int, sys.argv[1:])
def echo(text: str) -> str:
    '''Gives text.'''
    return "word " * (result // 5)
with reinsman.Agent(tools=[reinsman.tool(echo, name=f"tool{n}") for n in range(tools)]) as agent:
    assert list(agent.stream("word " * (prompt // 5)))[-1].stop == "done"
"""
TYPESCRIPT = """
const { Agent, tool } = await import(`${process.env.PYTHONPATH}/dist/index.js`);
const [count, prompt, result] = process.argv.slice(1).map(Number);
const input = { type: "object", properties: { text: { type: "string" } } };
const echo = () => "word ".repeat(result / 5);
const agent = new Agent({ tools: Array.from({ length: count }, (_, n) => tool(echo, { name: `tool${n}`, input })) });
for await (const event of agent.stream("word ".repeat(prompt / 5))) {
  if (event.type === "answer" && event.stop !== "done") throw new Error(event.stop);
}
await agent.close();
"""


def drive(bench: Bench, kilobytes: int, *program: str | Path) -> None:
    size, count = kilobytes * 1000, kilobytes // 20
    env = {"REINSMAN_BIN": binary(), "PYTHONPATH": str(build_packages(bench.root / "packages"))}
    many = in_hundreds([Call("tool0", {"text": str(n)}) for n in range(count)])
    answer = LINE * (size // 10 // len(LINE))
    cases = {
        "a prompt": ([], [1, size, 5]),
        "a tool's result": ([call("tool0", text="")], [1, 5, size]),
        "a tool's input of a tenth": ([call("tool0", text=answer)], [1, 5, 5]),
        "a streamed answer of a tenth": ([say(answer, frames=in_words)], [1, 5, 5]),
        "a call for each 20 KB": (many, [1, 5, 5]),
        "a tool for each 20 KB, in 20 steps": ([call("tool0", text=str(n)) for n in range(20)], [count, 5, 5]),
    }
    for name, (replies, numbers) in cases.items():
        bench.script(replies)
        with bench.case(name):
            bench.program(*program, *map(str, numbers), env=env)


def python(bench: Bench, kilobytes: int) -> None:
    drive(bench, kilobytes, sys.executable, "-c", PYTHON)


def typescript(bench: Bench, kilobytes: int) -> None:
    drive(bench, kilobytes, "node", "--input-type=module", "--eval", TYPESCRIPT)


SCENES = [Scene(python, 10_000, "KB"), Scene(typescript, 10_000, "KB")]
