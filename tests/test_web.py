"""`web_fetch` and `web_search`, against mock sites, engines and providers."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import anthropic
import pytest

from rig import WEATHER, Call, Product, Reply, in_turn, result, say, steps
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


def with_sources(**url_sources):
    return [{"type": "agent_toolset_20260401", "configs": [{"name": "web_fetch", "url_sources": url_sources}]}, WEATHER]


def naming(kind, *names):
    return {"type": kind, "tools": [{"type": "tool_reference", "name": name} for name in names]}


@pytest.mark.parametrize(
    ("sources", "fetched"),
    [
        ({}, ["/user_(1)", "/client", "/t"]),
        ({"user_input": "none", "client_tool_results": naming("only", "weather")}, ["/client", "/t"]),
        ({"client_tool_results": {"type": "none"}, "server_tool_results": "all"}, ["/user_(1)", "/t"]),
        ({"server_tool_results": naming("except", "web_fetch")}, ["/user_(1)", "/client"]),
    ],
)
def test_url_sources_keep_fetches_to_what_they_have_shown(model, product, sources, fetched):
    with Host(page) as site:
        paths = ["/user_(1)#part", "/client", "/t", "/t?secret=1", "/own", "/own"]
        ask = Reply(f"I like {site.url}/own", [Call("weather", {"city": f"{site.url}/own"})])
        model.script = in_turn(ask, *(fetch(site.url + path) for path in paths))
        session = product.session(product.agent(tools=with_sources(**sources)), product.environment([site.address]))
        (call,) = session.turn(f"Read this (it is at {site.url}/user_(1)).").event_ids
        product.restart()
        session.send(result(call, f"See {site.url}/client, then."))
        session.idle()
    assert [hit.path for hit in site.hits] == fetched
    assert sum(text.startswith("url_not_allowed") for text in session.results()) == len(paths) - len(fetched)
    shown = session.retrieve().agent.tools[0].configs[0].url_sources.to_dict(exclude_none=True)
    assert shown == {key: {"type": it} if isinstance(it, str) else it for key, it in sources.items()}


def test_a_url_that_the_small_model_writes_is_no_source(model, product):
    with Host(page) as site:
        agent = steps(fetch(site.url, prompt="Say my URL."), fetch(f"{site.url}/own"))
        model.script = lambda request: agent(request) if request.tools else say(f"{site.url}/own")
        session = product.session(product.agent(tools=with_sources()), product.environment([site.address]))
        session.turn(site.url)
    assert session.results()[0] == f"{site.url}/own"
    assert [hit.path for hit in site.hits] == ["/"]


def test_url_sources_that_make_no_sense_are_refused(shared):
    for complaint, sources in {
        "leaves no source": dict.fromkeys(["user_input", "client_tool_results", "server_tool_results"], "none"),
        "user_input.type: must be `all` or `none`": {"user_input": naming("only", "weather")},
        "tools: must have 1 to 128": {"client_tool_results": naming("only")},
        "custom tools, each once, but has `bash`": {"client_tool_results": naming("except", "bash")},
        "but has `weather`": {"server_tool_results": naming("only", "weather")},
        "but has `web_fetch`": {"server_tool_results": naming("only", "web_fetch", "web_fetch")},
    }.items():
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            shared.agent(tools=with_sources(**sources))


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


def search_through(product, provider, answer, **config):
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
        agent = product.agent({"limits": {"turns": 1}}, model={"id": "claude-opus-4-5", **config})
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


def test_a_search_keeps_to_the_region_and_its_summary_holds_no_url(product):
    found = ANTHROPIC.found | {"content": [ANTHROPIC.found["content"][0], {"type": "text", "text": "https://a.test"}]}
    provider = replace(ANTHROPIC, model="claude-sonnet-4-6")
    session, request = search_through(product, provider, as_json(found), inference_geo="us")
    assert session.results() == ["https: a.test\n\n1. Docs\nhttps://docs.test/a"]
    assert (json.loads(request.body)["inference_geo"], session.retrieve().usage.list_cost.amount) == ("us", "112")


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
