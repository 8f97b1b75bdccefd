"""`web_fetch` and `web_search`, against mock sites, engines and providers."""

import json
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pytest

from rig import Call, Product, Reply, say, steps
from rig.services import Host, as_json

KEY = "provider-key-41d9c07e"
HITS = [{"url": "https://docs.test/a", "title": "Docs"}, {"url": "https://other.test/b", "title": "Other"}]
SEARCH = Reply(calls=[Call("web_search", {"query": "reins"})])


def page(_):
    return 200, {"content-type": "text/html"}, b"<h1>Tides</h1><p>High water is at <a href='/t'>noon</a>.</p>"


def fetch(url, **more):
    return Reply(calls=[Call("web_fetch", {"url": url, **more})])


def test_a_page_arrives_as_markdown_from_allowed_hosts_only(model, product):
    with Host(page) as site, Host(page, "127.0.0.3") as other:
        model.script = steps(fetch(site.url), fetch(other.url))
        session = product.session(environment=product.environment([site.address]))
        session.turn()
    allowed, barred = session.results()
    assert f"# Tides\n\nHigh water is at [noon]({site.url}/t)." in allowed
    assert barred.startswith("url_not_allowed")
    assert not other.hits


def test_a_question_about_a_page_is_answered_by_a_small_model(model, product):
    with Host(page) as site:
        agent = steps(fetch(site.url, prompt="When is high water?"))
        model.script = lambda request: agent(request) if request.tools else say("At noon.")
        session = product.session(environment=product.environment([site.address]))
        session.turn()
    [asked] = [request for request in model.requests if not request.tools]
    assert all(text in asked.text for text in ("haiku", "# Tides", "When is high water?"))
    assert session.results() == ["At noon."]
    assert session.retrieve().usage.server_tool_use.web_fetch_requests == 1


def test_searxng_results_keep_to_the_allowed_hosts(model, tmp_path):
    model.script = steps(SEARCH)
    with (
        Host(lambda _: as_json({"results": HITS})) as engine,
        closing(Product(model, tmp_path, "--searxng", engine.url)) as product,
    ):
        some, none = (product.session(environment=product.environment(hosts)) for hosts in (["*.docs.test"], []))
        some.turn()
        none.turn()
        assert some.results() == ["1. Docs\nhttps://docs.test/a"]
        assert none.results()[0].startswith("url_not_allowed")
        assert len(engine.hits) == 1


@dataclass
class Provider:
    model: str
    path: str
    asks_to_search: list[dict[str, Any]]
    found: dict[str, Any]


ARGUMENTS = '{"query": "reins"}'
ANTHROPIC = Provider(
    "claude-sonnet-4-5",
    "/v1/messages",
    [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "web_search"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": ARGUMENTS}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 1}},
        {"type": "message_stop"},
    ],
    {
        "content": [{"type": "web_search_tool_result", "content": HITS}, {"type": "text", "text": "In short."}],
        "usage": {"input_tokens": 1_000_000, "server_tool_use": {"web_search_requests": 2}},
    },
)
CALL = {"type": "function_call", "call_id": "call_1", "name": "web_search", "arguments": ARGUMENTS}
SEARCHED = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "sources": HITS}}
OPENAI = Provider(
    "openai/gpt-5",
    "/v1/responses",
    [
        {"type": "response.output_item.done", "output_index": 0, "item": CALL},
        {"type": "response.completed", "response": {"status": "completed", "output": [CALL]}},
    ],
    {
        "output": [SEARCHED, SEARCHED, {"type": "message", "content": [{"type": "output_text", "text": "In short."}]}],
        "usage": {"input_tokens": 1_000_000},
    },
)


def search_through(product, provider, answer):
    """Runs one step against a provider that asks for a search. Returns the session and the search's request."""
    stream = "".join(f"data: {json.dumps(frame)}\n\n" for frame in provider.asks_to_search).encode()

    def serve(hit):
        return (200, {"content-type": "text/event-stream"}, stream) if json.loads(hit.body).get("stream") else answer

    with Host(serve) as host:
        for prefix, url in (("ANTHROPIC", host.url), ("OPENAI", host.url + "/v1")):
            product.env |= {f"{prefix}_BASE_URL": url, f"{prefix}_API_KEY": KEY}
        product.env["REINSMAN_ALIAS"] = f"claude-opus-*={provider.model}"
        product.env["REINSMAN_PRICE"] = "anthropic/*=1,0 openai/*=1,0"
        product.restart()
        agent = product.agent({"limits": {"turns": 1}}, model="claude-opus-4-5")
        session = product.session(agent, product.environment(["docs.test"]))
        session.turn()
    return session, host.hits[-1]


@pytest.mark.parametrize("provider", [ANTHROPIC, OPENAI], ids=["anthropic", "openai"])
def test_the_provider_behind_an_alias_searches_and_is_paid(product, provider):
    session, request = search_through(product, provider, as_json(provider.found))
    assert session.results() == ["In short.\n\n1. Docs\nhttps://docs.test/a"]
    assert (request.path, KEY in str(request.headers)) == (provider.path, True)
    assert b'"allowed_domains":["docs.test"]' in request.body
    usage = session.retrieve().usage
    assert (usage.server_tool_use.web_search_requests, usage.list_cost.amount) == (2, "102")


def test_a_key_that_a_refusal_quotes_is_not_kept(product):
    session, _ = search_through(product, ANTHROPIC, as_json(f"bad {KEY}", 401))
    assert "401" in session.results()[0]
    for route in ("log", "egress"):
        assert KEY not in product.http.get(f"/v1/sessions/{session.id}/{route}").text
    assert KEY not in (product.root / "server.log").read_text()


def test_search_is_not_offered_without_an_engine(model, product):
    for name in ("claude-sonnet-4-5", "openai-chat/small"):
        product.session(product.agent(model=name)).turn()
    assert ["web_search" in request.tools for request in model.turns] == [True, False]
