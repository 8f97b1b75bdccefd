"""Large input and output of tools and models, and many tools and calls."""

from __future__ import annotations

import json

from rig import Call, Reply, bash, binary, say
from rig.model import Json
from rig.product import TOOLSET
from rig.services import Host, mcp_server

from .bench import Bench, Scene, call

LINE = "A line of fifty bytes, with some words to find...\n"


def in_words(frames: list[Json]) -> list[Json]:
    """The same stream with 100 bytes in each delta."""
    cut: list[Json] = []
    for frame in frames:
        delta = frame.get("delta", {})
        key = next((key for key in ("text", "partial_json") if key in delta), None)
        starts = range(0, len(delta[key]), 100) if key else ()
        cut += [frame | {"delta": delta | {key: delta[key][at : at + 100]}} for at in starts] or [frame]
    return cut


def in_hundreds(calls: list[Call]) -> list[Reply]:
    """A reply may make 128 at most."""
    return [Reply(calls=calls[start : start + 100]) for start in range(0, len(calls), 100)]


def text(bench: Bench, kilobytes: int) -> None:
    lines = kilobytes * 20
    content, tenth = LINE * lines, LINE * (lines // 10)
    cell = {"cell_type": "markdown", "metadata": {}, "source": [LINE] * 20}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell] * kilobytes}
    (bench.project / "book.ipynb").write_text(json.dumps(notebook))
    (bench.project / "lines.txt").write_text(content + "the end\n")
    (bench.project / "line.txt").write_text(content.replace("\n", " "))
    bench.run(bash("ls"))
    page = f"<p>{LINE}<a href='/more'>more</a></p><table><tr><td>1<td>2</table>".encode() * (lines // 5)
    with Host(lambda _: (200, {"content-type": "text/html"}, page)) as host:
        replies = {
            "read, near the end": call("read", file_path="lines.txt", view_range=[lines - 10, lines]),
            "read, in one line": call("read", file_path="line.txt", column=len(content) - 100),
            "read, in a notebook": call("read", file_path="book.ipynb"),
            "grep, in one line": call("grep", pattern="words", path="line.txt"),
            "edit": call("edit", file_path="lines.txt", old_string="the end", new_string="the last"),
            "edit, in each line": call(
                "edit", file_path="lines.txt", old_string="some", new_string="a", replace_all=True
            ),
            "bash, printing ten times as much": bash("for n in $(seq 10); do cat lines.txt; done"),
            "bash, with a command of a tenth": bash(f"cat > /dev/null <<END\n{tenth}END"),
            "write, of a tenth": Reply(calls=[Call("write", {"file_path": "new", "content": tenth})], frames=in_words),
            "web_fetch, of half": call("web_fetch", url=host.url),
            "an answer of a tenth": say(tenth, frames=in_words),
        }
        for name, reply in replies.items():
            with bench.case(name):
                bench.run(reply, flags=["--allow-host", host.address])
        for name in ("web_fetch, of half", "an answer of a tenth", "write, of a tenth"):
            with bench.case(f"{name}, served"):
                bench.turn(bench.session(), replies[name])
    with bench.case("a prompt on standard input"):
        bench.script()
        bench.program(binary(), "run", "-", stdin=bench.project / "lines.txt")
    with bench.case("a message, served"):
        bench.turn(bench.session(), text=content)


def calls(bench: Bench, count: int) -> None:
    (bench.project / "f").write_text(LINE * count)
    with bench.case("reads, 100 in a reply"):
        bench.run(*in_hundreds([Call("read", {"file_path": "f", "view_range": [n + 1, n + 1]}) for n in range(count)]))
    with bench.case("commands, 100 in a reply"):
        bench.run(*in_hundreds([Call("bash", {"command": f"echo {n}"}) for n in range(count)]))
    with bench.case("reads in a script"):
        program = f"for (let n = 1; n <= {count}; n++) await tools.read({{ file_path: 'f', view_range: [n, n] }})"
        bench.run(call("run_script", script=program))
    todos = [{"content": f"Job {n}", "status": "completed"} for n in range(count // 10)]
    with bench.case("a tenth as many items in todo_write"):
        bench.run(call("todo_write", todos=todos))
    guarded = bench.agent(harness={"guardrails": {"dangerous_bash": True, "secrets": True}})
    with bench.case("commands in one call, under guardrails"):
        bench.turn(bench.session(guarded), bash("; ".join(f"echo {n} > /dev/null" for n in range(count))))


def mcp(bench: Bench, count: int) -> None:
    properties = {f"field{n}": {"type": "string", "description": LINE} for n in range(10)}
    schema = {"type": "object", "properties": properties}
    tools = [{"name": f"tool{n}", "description": LINE * 4, "inputSchema": schema} for n in range(count)]
    with Host(mcp_server(tools, lambda _: True, page_size=100)) as host:
        (file := bench.root / "mcp.json").write_text(
            json.dumps({"mcpServers": {"kb": {"type": "http", "url": host.url}}})
        )
        flags = ["--mcp-config", str(file), "--allow-host", host.address]
        with bench.case("a run with no step"):
            bench.run(flags=flags)
        with bench.case("a run of 100 calls"):
            bench.run(*(call("mcp__kb__tool1", field1=str(n)) for n in range(100)), flags=flags)
        allowed = {"permission_policy": {"type": "always_allow"}}
        toolset = {"type": "mcp_toolset", "mcp_server_name": "kb", "default_config": allowed}
        agent = bench.agent(tools=[TOOLSET, toolset], mcp_servers=[{"type": "url", "name": "kb", "url": host.url}])
        with bench.case("a served turn of 100 calls"):
            bench.turn(bench.session(agent), *(call("mcp__kb__tool1", field1=str(n)) for n in range(100)))


SCENES = [Scene(text, 10_000, "KB of text"), Scene(calls, 1_000, "calls"), Scene(mcp, 500, "MCP tools")]
