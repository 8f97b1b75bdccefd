"""Runs the benchmark's task on one peer, with a shell tool and the peer's own store on disk."""

import asyncio
import http.client
import json
import os
import sqlite3
import subprocess
import sys

MODEL = "claude-sonnet-4-5"
UNLIMITED = 10_000


def bash(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=False).stdout


def strands() -> None:
    from strands_harness import create_harness

    session = {"id": "bench", "dir": "sessions"}
    agent = create_harness(
        model=f"anthropic/{MODEL}", builtin_tools=["shell"], session=session, memory=False, callback_handler=None
    )
    agent("go")


def langgraph() -> None:
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent(f"anthropic:{MODEL}", tools=[bash], checkpointer=saver)
        settings = {"configurable": {"thread_id": "bench"}, "recursion_limit": UNLIMITED}
        agent.invoke({"messages": [{"role": "user", "content": "go"}]}, settings, durability="sync")


def openai_agents() -> None:
    import agents

    agents.set_tracing_disabled(True)
    agents.set_default_openai_api("chat_completions")

    async def run() -> None:
        agent = agents.Agent(name="agent", model="bench", tools=[agents.function_tool(bash)])
        session = agents.SQLiteSession("bench", "session.db")
        async for _ in agents.Runner.run_streamed(agent, "go", session=session, max_turns=UNLIMITED).stream_events():
            pass

    asyncio.run(run())


def floor() -> None:
    """The least that a durable step can do: one commit, the command with no shell or sandbox, and the request."""
    log = sqlite3.connect("log.db", isolation_level=None)
    log.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE events (body)")
    model = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    request = b'{"model": "m", "tools": [{"name": "bash"}], "messages": [{"role": "user", "content": "go"}'
    while True:
        model.request("POST", "/v1/messages", request + b"]}")
        [block] = json.load(model.getresponse())["content"]
        if block["type"] != "tool_use":
            return
        log.execute("INSERT INTO events VALUES (?)", [json.dumps(block)])
        output = subprocess.check_output(block["input"]["command"].split(), text=True)
        result = {"type": "tool_result", "tool_use_id": block["id"], "content": output}
        for role, content in ("assistant", block), ("user", result):
            request += b"," + json.dumps({"role": role, "content": [content]}).encode()


if __name__ == "__main__":
    {"floor": floor, "strands": strands, "langgraph": langgraph, "openai-agents": openai_agents}[sys.argv[1]]()
