"""What holds for every route: keys, errors, limits and idempotency."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from rig import INTERRUPT, WEATHER, confirmation, message, say, steps, until_idle, wait_for

AGENT = {"name": "a", "model": "claude-sonnet-4-5"}
NOBODY = "0" * 32
SYSTEM = {"type": "system.message", "content": [{"type": "text", "text": "x"}]}


def refusal(response, status=400, kind="invalid_request_error"):
    """The message of an error that has the API's shape."""
    body = response.json()
    assert (response.status_code, body["type"], body["error"]["type"]) == (status, "error", kind)
    assert body["request_id"] == response.headers["request-id"]
    return body["error"]["message"]


def configured(**config):
    return {"tools": [{"type": "agent_toolset_20260401", "configs": [config]}]}


def cloud(**config):
    return {"config": {"type": "cloud", **config}}


def saying(block):
    return {"events": [{"type": "user.message", "content": [block]}]}


BAD_FIELDS: list[tuple[str, dict[str, Any], str]] = [
    ("agents", {"name": ""}, "name"),
    ("agents", {"name": "é" * 257}, "name"),
    ("agents", {"model": None}, "model"),
    ("agents", {"model": {"id": "claude-opus-4-6", "effort": "frantic"}}, "model.effort"),
    ("agents", {"system": "x" * 100_001}, "system"),
    ("agents", {"sytem": "x"}, "sytem"),
    ("agents", {"metadata": {str(n): "" for n in range(17)}}, "metadata"),
    ("agents", {"metadata": {"k": 1}}, "metadata.k"),
    ("agents", {"harness": {"limits": {"turns": 0}}}, "harness.limits.turns"),
    ("agents", {"harness": {"limts": {}}}, "harness.limts"),
    ("agents", {"multiagent": {"type": "coordinator", "agents": []}}, "multiagent.agents"),
    ("agents", {"tools": {}}, "tools"),
    ("agents", {"tools": [WEATHER, WEATHER]}, "tools"),
    ("agents", {"tools": [{"type": "agent_toolset_20260401"}, {**WEATHER, "name": "bash"}]}, "tools"),
    ("agents", {"tools": [WEATHER, {**WEATHER, "name": "a b"}]}, "tools[1].name"),
    ("agents", {"tools": [{**WEATHER, "input_schema": {"type": "array"}}]}, "tools[0].input_schema.type"),
    ("agents", {"tools": [{"type": "mcp_toolset", "mcp_server_name": "docs"}]}, "tools"),
    ("agents", {"mcp_servers": [{"type": "url", "name": "docs", "url": "http://localhost"}]}, "mcp_servers"),
    ("agents", {"mcp_servers": [{"type": "local", "name": "docs"}]}, "mcp_servers[0].type"),
    ("agents", configured(name="bash", enabled="yes"), "tools[0].configs[0].enabled"),
    ("agents", configured(name="bash", allowed_domains=["a.example"]), "tools[0].configs[0].allowed_domains"),
    ("agents", configured(name="web_fetch", allowed_domains=[]), "tools[0].configs[0].allowed_domains"),
    ("environments", {"config": {"type": "self_hosted", "packages": {}}}, "config.packages"),
    ("environments", cloud(packages={"pip": ["--index-url=x"]}), "config.packages.pip[0]"),
    (
        "environments",
        cloud(networking={"type": "limited", "allowed_hosts": ["https://a.example"]}),
        "config.networking.allowed_hosts[0]",
    ),
    ("sessions", {"agent": 7}, "agent"),
    ("sessions", {"vault_ids": [7]}, "vault_ids[0]"),
    ("sessions", {"resources": [{"type": "file"}]}, "resources[0].file_id"),
    ("sessions", {"initial_events": [message()] * 51}, "initial_events"),
    (
        "sessions",
        {"budget": {"type": "limit", "max_list_cost": {"amount": "1.5", "currency": "USD"}}},
        "budget.max_list_cost",
    ),
    ("events", {"events": []}, "events"),
    ("events", {"events": [message(), {"type": "agent.message", "content": []}]}, "events[1].type"),
    ("events", {"events": [{"type": "user.define_outcome"}]}, "events[0].description"),
    ("events", {"events": [{"type": "user.tool_result", "tool_use_id": "sevt_" + "0" * 32}]}, "events[0].type"),
    ("events", {"events": [{"type": "user.message", "content": "hi"}]}, "events[0].content"),
    ("events", {"events": [SYSTEM]}, "events[0]"),
    ("events", {"events": [message(), SYSTEM, message()]}, "events[1]"),
    ("events", {"events": [confirmation("toolu_1")]}, "events[0].tool_use_id"),
    ("events", {"events": [confirmation(f"sevt_{NOBODY}", deny_message="no")]}, "events[0].deny_message"),
    ("events", saying({"type": "text"}), "events[0].content[0].text"),
    (
        "events",
        saying({"type": "image", "source": {"type": "file", "file_id": "x"}}),
        "events[0].content[0].source.file_id",
    ),
    (
        "events",
        saying({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "?"}}),
        "events[0].content[0].source.data",
    ),
]


@pytest.mark.parametrize(
    ("route", "fields", "path"), BAD_FIELDS, ids=[f"{route}:{path}" for route, _, path in BAD_FIELDS]
)
def test_a_bad_field_is_named_by_its_path(shared, route, fields, path):
    session = shared.session().retrieve()
    url, good = {
        "agents": ("/v1/agents", AGENT),
        "environments": ("/v1/environments", {"name": "e"}),
        "sessions": ("/v1/sessions", {"agent": session.agent.id, "environment_id": session.environment_id}),
        "events": (f"/v1/sessions/{session.id}/events", {}),
    }[route]
    assert refusal(shared.http.post(url, json=good | fields)).startswith(f"{path}: ")
    assert list(shared.api.sessions.events.list(session.id)) == []


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"name": ',
        b'{"name": "\xff"}',
        rb'{"name": "\ud800"}',
        b"{} {}",
        b"[" * 100_000,
        b"[" + b"0," * 1_000_001 + b"0]",
    ],
    ids=["empty", "array", "cut", "latin-1", "surrogate", "twice", "deep", "wide"],
)
def test_a_body_that_is_no_json_object_is_refused(shared, body):
    assert refusal(shared.http.post("/v1/agents", content=body)).startswith("body: ")


def test_the_deepest_body_allowed_can_be_used(shared):
    def agent(depth):
        schema = {"type": "object", "default": json.loads("[" * (depth - 4) + "]" * (depth - 4))}
        return shared.http.post(
            "/v1/agents", json={**AGENT, "system": '[{\\"' * 99, "tools": [{**WEATHER, "input_schema": schema}]}
        )

    assert "64" in refusal(agent(65))
    assert shared.session(shared.api.agents.retrieve(agent(64).json()["id"])).turn().type == "end_turn"


def test_a_file_saved_on_windows_is_a_fine_body(shared):
    body = json.dumps(AGENT, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert shared.http.post("/v1/agents?beta=true", content=body).status_code == 200


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_length(shared):
    for content in (b" " * (33 << 20), (b" " * (1 << 20) for _ in range(33))):
        refusal(shared.http.post("/v1/agents", content=content), 413, "request_too_large")


@pytest.mark.parametrize(
    "query",
    [
        "agents?limit=0",
        "agents?limit=101",
        "agents?limit=1&limit=2",
        "agents?page=nonsense",
        "agents?limt=1",
        "agents?created_at[gte]=yesterday",
        "environments?include_archived=maybe",
        "sessions?order=up",
        "sessions?statuses=asleep",
        "sessions/{}/events?limit=1001",
        "sessions/{}/events/stream?event_deltas=agent.tool_use",
        "sessions/{}/log?from=-1",
        "sessions/{}/log?to=1&from=2",
    ],
)
def test_a_bad_query_is_named(shared, query):
    name = re.split("[?=]", query)[1]
    assert refusal(shared.http.get("/v1/" + query.format(shared.session().id))).startswith(f"{name}: ")


@pytest.mark.parametrize(
    "route",
    [
        "GET /v1/nothing",
        "GET /v1/agents/%ff",
        "GET /v1/agents/x/versions",
        "POST /v1/agents/x",
        "POST /v1/agents/x/archive",
        "POST /v1/environments/x",
        "GET /v1/sessions/x",
        "POST /v1/sessions/{}",
        "DELETE /v1/sessions/{}",
        "POST /v1/sessions/{}/archive",
        "POST /v1/sessions/{}/events",
        "GET /v1/sessions/{}/events",
        "GET /v1/sessions/{}/events/stream",
        "GET /v1/sessions/{}/log",
    ],
)
def test_what_is_not_there_is_not_found_and_only_to_those_with_a_key(shared, route):
    method, path = route.format(f"sesn_{NOBODY}").split()
    refusal(shared.http.request(method, path, json={}), 404, "not_found_error")
    refusal(shared.http.request(method, path, headers={"x-api-key": shared.key[:-1]}), 401, "authentication_error")


def test_a_key_is_checked_before_the_body_comes_and_the_connection_lives_on(shared):
    with socket.create_connection(("127.0.0.1", shared.port), timeout=10) as client, client.makefile("rb") as replies:
        client.sendall(b"POST /v1/agents HTTP/1.1\r\nhost: test\r\ncontent-length: 2\r\n\r\n")
        assert replies.read(12) == b"HTTP/1.1 401"
        client.sendall(b"{}GET /healthz HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n")
        assert b"HTTP/1.1 200" in replies.read()


def test_a_client_that_never_ends_its_headers_is_hung_up_on_while_a_silent_stream_stays_open(shared):
    session = shared.session()
    with shared.api.sessions.events.stream(session.id) as stream:
        with socket.create_connection(("127.0.0.1", shared.port), timeout=100) as client:
            client.sendall(b"GET /healthz HTTP/1.1\r\nhost: test\r\n")
            assert client.recv(100) == b""
        session.tell()
        assert until_idle(stream)[-1].stop_reason.type == "end_turn"


def test_a_wrong_method_is_an_error_of_the_api(shared):
    for path in ("/v1/agents", "/healthz"):
        assert "PUT" in refusal(shared.http.put(path), 405)


def test_health_needs_no_key(shared):
    assert shared.http.get("/healthz", headers={"x-api-key": ""}).status_code == 200


def test_the_first_start_makes_a_key_and_shows_it_once(product):
    del product.env["REINSMAN_API_KEY"]
    log = product.root / "server.log"
    product.restart()
    [key] = set(wait_for(lambda: re.findall(r"rsk_[\w-]+", log.read_text()), "the key"))
    log.unlink()
    product.restart()
    assert list(product.sdk.with_options(api_key=key).beta.agents.list()) == []
    assert product.http.get("/v1/agents").status_code == 401
    assert not any(key.encode() in file.read_bytes() for file in product.root.rglob("*") if file.is_file())


def test_a_request_sent_many_times_at_once_takes_effect_once(product):
    def create(path, body):
        with ThreadPoolExecutor(8) as pool:
            replies = list(
                pool.map(lambda _: product.http.post(path, json=body, headers={"idempotency-key": path}), range(8))
            )
        assert {(reply.status_code, reply.text) for reply in replies} == {(200, replies[0].text)}
        return replies[0].json()["id"]

    agent, environment = create("/v1/agents", AGENT), create("/v1/environments", {"name": "e"})
    create(f"/v1/agents/{agent}", {"version": 1, "name": "b"})
    session = create("/v1/sessions", {"agent": agent, "environment_id": environment})
    assert [a.version for a in product.api.agents.list()] == [2]
    assert [s.id for s in product.api.sessions.list()] == [session]


def test_a_key_belongs_to_the_first_request_that_succeeds_with_it(shared):
    def create(name):
        return shared.http.post("/v1/agents", json={**AGENT, "name": name}, headers={"idempotency-key": "k"})

    refusal(create(""))
    assert create("first").status_code == 200
    assert "Idempotency-Key" in refusal(create("second"), 409)


def test_a_full_queue_asks_the_client_to_wait_and_still_takes_an_interrupt(product, model):
    model.script = steps(say("never", delay=60))
    session = product.session(initial_events=[message()])
    wait_for(lambda: model.turns and session.events("span.model_request_start"), "the request")
    path = f"/v1/sessions/{session.id}/events"
    assert product.http.post(path, json={"events": [message()] * 1000}).status_code == 200
    full = product.http.post(path, json={"events": [message()]})
    refusal(full, 429, "rate_limit_error")
    assert full.headers["retry-after"]
    assert product.http.post(path, json={"events": [INTERRUPT]}).status_code == 200
