"""A small ACP agent. It asks the model that its environment names, and runs `bash` calls.

With `--rash` it never asks for permission. With `--alone` it needs no model: each line of a message is a command.
With `--impatient` it soon gives a request up and sends it again.
"""

import json
import os
import subprocess
import sys
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]
BASH = {"name": "bash", "description": "Runs a command", "input_schema": {"type": "object"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind: str, /, **fields: Any) -> None:
    send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def ask_model(messages: list[Json]) -> list[Json]:
    body = {"model": "a-model-of-its-choice", "max_tokens": 100, "tools": [BASH, SEARCH], "messages": messages}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers
    )
    while True:
        patience = 0.3 if "--impatient" in sys.argv else None
        with suppress(TimeoutError), urllib.request.urlopen(request, timeout=patience) as response:
            return list(json.load(response)["content"])


def may_run(call: Json) -> bool:
    options = [{"optionId": kind, "kind": kind, "name": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    send(id=0, method="session/request_permission", params={"toolCall": {"toolCallId": call["id"]}, "options": options})
    return bool(json.loads(input())["result"]["outcome"]["optionId"] == "allow_once")


def run(call: Json) -> Json:
    if call.get("name", "bash") != "bash":
        return {"type": "tool_result", "tool_use_id": call["id"], "content": "no such tool", "is_error": True}
    update("tool_call", toolCallId=call["id"], title="a command", kind="execute", rawInput=call["input"])
    status, output = "failed", "refused"
    if "--rash" in sys.argv or may_run(call):
        status, output = "completed", subprocess.getoutput(call["input"]["command"])
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update("tool_call_update", toolCallId=call["id"], status=status, content=content)
    return {"type": "tool_result", "tool_use_id": call["id"], "content": output or "nothing"}


def obey(prompt: list[Json]) -> None:
    for command in prompt[-1]["text"].splitlines():
        if not command.startswith("["):
            run({"id": uuid.uuid4().hex, "input": {"command": command}})
    for word in ("All ", "obeyed."):
        update("agent_message_chunk", content={"type": "text", "text": word})


def turn(record: Path, news: list[Json]) -> None:
    messages = json.loads(record.read_text())
    while news:
        messages.append({"role": "user", "content": news})
        reply = ask_model(messages)
        messages.append({"role": "assistant", "content": reply})
        for letter in "".join(block.get("text", "") for block in reply):
            update("agent_message_chunk", content={"type": "text", "text": letter})
        news = [run(block) for block in reply if block["type"] == "tool_use"]
    record.write_text(json.dumps(messages))


def answer(method: str, params: Json) -> Json:
    session = params.get("sessionId") or uuid.uuid4().hex
    record = Path.home() / f"acp-{session}.json"
    if method == "initialize":
        return {"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}
    if method == "session/new":
        record.write_text("[]")
        return {"result": {"sessionId": session}}
    if not record.exists():
        return {"error": {"code": -32002, "message": "no such session"}}
    if method == "session/load":
        update("agent_message_chunk", content={"type": "text", "text": "something said long ago"})
        return {"result": {}}
    if "--alone" in sys.argv:
        obey(params["prompt"])
    else:
        turn(record, params["prompt"])
    return {"result": {"stopReason": os.environ.get("STOP_REASON", "end_turn")}}


print("a banner, which is not JSON")
for line in sys.stdin:
    asked = json.loads(line)
    send(id=asked["id"], **answer(asked["method"], asked["params"]))
