"""A scripted model on loopback that refuses what the real providers refuse."""

from __future__ import annotations

import asyncio
import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

Json = dict[str, Any]
SIGNATURE = "c2lnbmVk"


@dataclass
class Call:
    name: str
    input: Json
    id: str = field(default_factory=lambda: "toolu_" + uuid.uuid4().hex[:20])
    raw: str | None = None  # sent in place of the input's JSON


@dataclass
class Reply:
    text: str | None = None
    calls: list[Call] = field(default_factory=list)
    thinking: str | None = None
    stop: str | None = None
    delay: float = 0
    frames: Callable[[list[Json]], list[Json]] | None = None  # edits the stream
    hang: bool = False  # keeps the connection open after the last frame


@dataclass
class Fault:
    status: int
    type: str = "api_error"
    message: str = "scripted fault"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    body: Json
    headers: dict[str, str]
    size: int
    received: float
    answered: float = 0

    @property
    def step(self) -> int:
        """How many replies the conversation holds already."""
        return sum(m["role"] == "assistant" for m in self.body["messages"])

    @property
    def tools(self) -> list[str]:
        """The tools that the model may call."""
        if self.body.get("tool_choice") in ("none", {"type": "none"}):
            return []
        return [t.get("name") or t.get("function", {}).get("name", "") for t in self.body.get("tools") or []]

    @property
    def text(self) -> str:
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self) -> list[str]:
        """The text of every tool result, oldest first."""
        found = []
        for message in self.body["messages"]:
            holders = [message] if message["role"] == "tool" else _blocks(message, "tool_result")
            found += ["".join(b["text"] for b in _blocks(h, "text")) for h in holders]
        return found


Script = Callable[[Request], Reply | Fault]


def say(text: str, **more: Any) -> Reply:
    return Reply(text=text, **more)


def bash(command: str, **more: Any) -> Reply:
    return Reply(calls=[Call("bash", {"command": command, **more})])


def steps(*replies: Reply) -> Script:
    """Answers by position in the conversation, so a repeated request gets the same reply."""
    return lambda r: replies[r.step] if r.tools and r.step < len(replies) else say("done")


def in_turn(*replies: Reply | Fault) -> Script:
    """Answers by arrival, so that a retry gets the next reply."""
    queue = list(replies)
    return lambda r: queue.pop(0) if queue and r.tools else say("done")


def _blocks(holder: Json, kind: str) -> list[Json]:
    content = holder.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [b for b in blocks if b.get("type") == kind]


def _messages_faults(body: Json) -> Iterator[str]:
    turns: list[Json] = []
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        if not blocks:
            yield "a message has no content"
        if turns and turns[-1]["role"] == message["role"]:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": message["role"], "content": blocks})
    if not turns or turns[-1]["role"] == "assistant":
        yield "the conversation must end with a user message"
    seen: set[str] = set()
    owed: list[str] = []
    for turn in turns:
        if any(not b["text"].strip() for b in _blocks(turn, "text")):
            yield "text content blocks must be non-empty"
        if any(not b["text"] for result in _blocks(turn, "tool_result") for b in _blocks(result, "text")):
            yield "text content blocks must be non-empty, in a tool_result too"
        if any(b.get("signature") != SIGNATURE for b in _blocks(turn, "thinking")):
            yield "invalid signature in thinking block"
        answered = [b["tool_use_id"] for b in _blocks(turn, "tool_result")]
        if sorted(answered) != sorted(owed):
            yield f"tool_use ids {owed} need exactly one tool_result each in the next message, got {answered}"
        elif any(b["type"] != "tool_result" for b in turn["content"][: len(answered)]):
            yield "tool_result blocks must come first in their message"
        owed = []
        for call in _blocks(turn, "tool_use"):
            if call["id"] in seen or not re.fullmatch(r"[\w-]+", call["id"], re.ASCII):
                yield f"tool_use id {call['id']!r} is repeated or malformed"
            if not isinstance(call["input"], dict):
                yield "tool_use input must be an object"
            seen.add(call["id"])
            owed.append(call["id"])
    marked = [
        body,
        *(body.get("tools") or []),
        *_blocks({"content": body.get("system")}, "text"),
        *(b for turn in turns for b in turn["content"]),
    ]
    if sum(bool(part.get("cache_control")) for part in marked) > 4:
        yield "a maximum of 4 blocks with cache_control may be provided"
    for tool in body.get("tools") or []:
        if {"oneOf", "anyOf", "allOf"} & set(tool.get("input_schema", {})):
            yield "input_schema does not support oneOf, allOf or anyOf at the top level"


def _chat_faults(body: Json) -> Iterator[str]:
    owed: set[str] = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                yield "a tool message answers no open tool call"
            owed.discard(message["tool_call_id"])
            continue
        if owed:
            yield f"tool calls {sorted(owed)} have no tool message"
        ids = [c["id"] for c in message.get("tool_calls") or []]
        owed = set(ids)
        if len(owed) != len(ids) or not all(ids):
            yield "tool call ids must be present and distinct"
    if owed:
        yield f"tool calls {sorted(owed)} have no tool message"


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _message(request: Request, reply: Reply) -> Json:
    content: list[Json] = []
    if reply.thinking is not None:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": SIGNATURE})
    if reply.text is not None:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in reply.calls]
    return {
        "id": "msg_" + uuid.uuid4().hex,
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": content,
        "stop_sequence": None,
        "stop_reason": reply.stop or ("tool_use" if reply.calls else "end_turn"),
        "usage": {
            "input_tokens": request.size // 4,
            "output_tokens": 20,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
    }


def messages_frames(request: Request, reply: Reply) -> list[Json]:
    whole = _message(request, reply)
    opening: Json = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    frames: list[Json] = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    calls = iter(reply.calls)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            empty: Json = {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": SIGNATURE},
            ]
        elif block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": t} for t in _halves(block["text"])]
        else:
            call = next(calls)
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": t}
                for t in _halves(json.dumps(call.input) if call.raw is None else call.raw)
            ]
        frames.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        frames += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        frames.append({"type": "content_block_stop", "index": index})
    closing = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    return [
        *frames,
        {"type": "message_delta", "delta": closing, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def _chat_frames(request: Request, reply: Reply) -> list[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": t} for t in _halves(reply.text or "") if t]
    for index, call in enumerate(reply.calls):
        head = {"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
        deltas.append({"tool_calls": [head]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": t}}]}
            for t in _halves(json.dumps(call.input) if call.raw is None else call.raw)
        ]
    base = {
        "id": "chatcmpl-" + uuid.uuid4().hex,
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": request.body["model"],
    }
    finish = reply.stop or ("tool_calls" if reply.calls else "stop")
    usage = {"prompt_tokens": request.size // 4, "completion_tokens": 20, "total_tokens": request.size // 4 + 20}
    return [
        *({**base, "choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas),
        {**base, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**base, "choices": [], "usage": usage},
    ]


class Model:
    """Serves Anthropic Messages and Chat Completions. A token is four bytes of the request."""

    def __init__(self, script: Script | None = None, keep_bodies: bool = True) -> None:
        self.script: Script = script or steps()
        self.window = 10**9
        self.requests: list[Request] = []
        self.refused: list[str] = []
        self._keep_bodies = keep_bodies
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=32 << 20)
        app.router.add_post("/v1/messages", self._answer)
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "model-key-7f3a91",
            "OPENAI_BASE_URL": self.url + "/v1",
            "OPENAI_API_KEY": "model-key-7f3a91",
        }

    @property
    def turns(self) -> list[Request]:
        """The requests that offered tools: the agent's own, not side work such as a summary."""
        return [r for r in self.requests if r.tools]

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _refusal(self, request: Request, chat: bool) -> Fault | None:
        if request.size // 4 > self.window:
            too_long = f"prompt is too long: {request.size // 4} tokens > {self.window} maximum"
            return Fault(400, "invalid_request_error", too_long)
        faults = list((_chat_faults if chat else _messages_faults)(request.body))
        faults += [f"bad tool name {n!r}" for n in request.tools if not re.fullmatch(r"[\w-]{1,64}", n, re.ASCII)]
        if len(set(request.tools)) != len(request.tools):
            faults.append("tool names must be unique")
        self.refused += faults
        return Fault(400, "invalid_request_error", faults[0]) if faults else None

    async def _answer(self, http: web.Request) -> web.StreamResponse:
        raw = await http.read()
        received = time.perf_counter()
        request = Request(json.loads(raw), {k.lower(): v for k, v in http.headers.items()}, len(raw), received)
        chat = "chat" in http.path
        self.requests.append(request)
        reply = self._refusal(request, chat) or self.script(request)
        if isinstance(reply, Fault):
            error = {"type": "error", "error": {"type": reply.type, "message": reply.message}}
            return web.json_response(error, status=reply.status, headers=reply.headers)
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if chat or request.body.get("stream"):
            frames = (reply.frames or list)((_chat_frames if chat else messages_frames)(request, reply))
            kind = "text/event-stream"
            payload = "".join(("" if chat else f"event: {f['type']}\n") + f"data: {json.dumps(f)}\n\n" for f in frames)
            payload += "data: [DONE]\n\n" if chat and not reply.hang else ""
        else:
            kind, payload = "application/json", json.dumps(_message(request, reply))
        if not self._keep_bodies:
            request.body = {"tools": request.body.get("tools", [])[:1], "messages": []}
        response = web.StreamResponse(headers={"content-type": kind})
        await response.prepare(http)
        request.answered = time.perf_counter()
        if reply.hang:
            await response.write(payload.encode())
            await asyncio.sleep(3600)
        await response.write_eof(payload.encode())
        return response
