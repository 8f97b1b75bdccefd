"""Agents and their versions."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from rig import QUICK, WEATHER, Call, Fault, Reply, in_turn, say
from rig.world import SKILL

DOCS = {"type": "url", "name": "docs", "url": "http://127.0.0.1/mcp"}
DOCS_TOOLS = {"type": "mcp_toolset", "mcp_server_name": "docs"}


def test_an_agent_comes_back_with_its_defaults_filled_in(shared):
    configs = [
        {"name": "bash", "permission_policy": {"type": "auto"}},
        {"name": "web_fetch", "enabled": True, "allowed_domains": ["example.com"], "max_content_tokens": 500},
        {"name": "web_search", "user_location": {"type": "approximate", "country": "NO"}},
    ]
    toolset = {"type": "agent_toolset_20260401", "default_config": {"enabled": False}, "configs": configs}
    agent = shared.agent(tools=[toolset, DOCS_TOOLS, WEATHER], mcp_servers=[DOCS], skills=[], multiagent=None)
    builtin, mcp, custom = agent.tools
    assert [(c.name, c.enabled, c.permission_policy.type) for c in builtin.configs] == [
        ("bash", False, "auto"),
        ("web_fetch", True, "always_allow"),
        ("web_search", False, "always_allow"),
    ]
    assert (mcp.default_config.permission_policy.type, custom.name, agent.version) == ("always_ask", "weather", 1)
    assert shared.api.agents.retrieve(agent.id) == agent


def test_an_update_keeps_what_it_omits_and_clears_what_is_null(shared):
    agent = shared.agent(system="terse", description="helps", metadata={"a": "1", "b": "2"})
    new = shared.api.agents.update(agent.id, system=None, tools=None, metadata={"a": None, "c": ""})
    assert (new.version, new.system, new.description, new.tools) == (2, None, "helps", [])
    assert new.metadata == {"b": "2", "c": ""}
    assert shared.api.agents.retrieve(agent.id, version=1) == agent
    assert list(shared.api.agents.versions.list(agent.id, limit=1)) == [new, agent]
    with pytest.raises(anthropic.NotFoundError):
        shared.api.agents.retrieve(agent.id, version=3)


def test_an_update_that_changes_nothing_keeps_the_version(shared):
    agent = shared.agent(system="terse")
    assert shared.api.agents.update(agent.id, version=1, system="terse") == agent


def test_effort_survives_only_while_the_model_stays(shared):
    agent = shared.agent(model={"id": "claude-opus-4-6", "effort": "high"})
    assert shared.api.agents.update(agent.id, model="claude-opus-4-6").model.effort.type == "high"
    assert shared.api.agents.update(agent.id, model="claude-haiku-4-5").model.effort is None


def test_a_null_effort_clears_it(shared):
    agent = shared.agent(model={"id": "claude-opus-4-6", "effort": "high"})
    assert shared.api.agents.update(agent.id, model={"id": "claude-opus-4-6", "effort": None}).model.effort is None


def test_a_stale_version_is_a_conflict_that_is_not_retried(shared):
    agent = shared.agent()
    shared.api.agents.update(agent.id, name="second")
    with pytest.raises(anthropic.ConflictError) as refusal:
        shared.api.agents.update(agent.id, version=1, name="stale")
    assert refusal.value.response.headers["x-should-retry"] == "false"


def test_updates_at_the_same_time_all_land(shared):
    agent = shared.agent()
    with ThreadPoolExecutor(8) as pool:
        updates = pool.map(lambda n: shared.api.agents.update(agent.id, metadata={str(n): "set"}), range(16))
    assert sorted(update.version for update in updates) == list(range(2, 18))
    assert len(shared.api.agents.retrieve(agent.id).metadata) == 16


def test_an_archived_agent_is_read_only_and_its_sessions_go_on(shared):
    agent = shared.agent()
    session = shared.session(agent)
    archived = shared.api.agents.archive(agent.id)
    assert shared.api.agents.archive(agent.id) == shared.api.agents.retrieve(agent.id) == archived
    assert archived not in list(shared.api.agents.list())
    assert archived in list(shared.api.agents.list(include_archived=True))
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        shared.api.agents.update(agent.id, name="again")
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        shared.session(agent)
    assert session.turn().type == "end_turn"


def test_a_list_stays_right_while_agents_are_added(product):
    made = [product.agent() for _ in range(22)]
    page = product.api.agents.list()
    product.agent()
    assert (len(page.data), list(page)) == (20, made[::-1])
    within = product.api.agents.list(created_at_gte=made[3].created_at, created_at_lte=made[5].created_at, limit=2)
    assert list(within) == made[5:2:-1]


def test_an_update_gives_an_agent_servers_and_skills_and_null_takes_them_away(shared):
    identity = {"type": "service_account"}
    agent, skill = shared.agent(execution_identity=identity), shared.api.skills.create(files=SKILL)
    skills = [{"type": "custom", "skill_id": skill.id, "version": "latest"}]
    given = {"description": "Looks things up", "mcp_servers": [DOCS], "skills": skills, "execution_identity": identity}
    shown = shared.api.agents.update(agent.id, tools=[DOCS_TOOLS], **given).to_dict()
    assert {name: shown[name] for name in given} == given
    shown = shared.api.agents.update(agent.id, tools=None, **dict.fromkeys(given)).to_dict()
    assert [shown[name] for name in given] == [None, [], [], identity]


FAST = {"id": "claude-opus-5-6", "speed": "fast"}
IN_US = {"id": "claude-opus-5-6", "inference_geo": "us"}


def served(**how):
    """A reply to a million tokens, which cost $4 at the usual rates."""

    def frames(frames):
        frames[0]["message"]["usage"] |= {"input_tokens": 1_000_000, **how}
        return frames

    return say("done", frames=frames)


@pytest.mark.parametrize(
    ("asked", "reported", "cents"),
    [
        (FAST, {"speed": "fast"}, "800"),
        (FAST, {"speed": "standard"}, "400"),
        (IN_US, {}, "440"),
        (FAST | IN_US, {"speed": "fast", "inference_geo": "us"}, "880"),
        (IN_US | {"inference_geo": "global"}, {}, "400"),
    ],
)
def test_speed_and_region_reach_the_provider_and_are_priced_as_served(product, model, asked, reported, cents):
    model.script = in_turn(served(**reported))
    agent = product.agent(model=asked)
    session = product.session(agent)
    session.turn()
    (request,), (end,) = model.requests, session.events("span.model_request_end")
    wanted = (asked.get("speed"), asked.get("inference_geo"))
    assert (request.body.get("speed"), request.body.get("inference_geo")) == wanted
    assert (agent.model.speed, agent.model.inference_geo) == wanted
    assert request.headers.get("anthropic-beta") == ("fast-mode-2026-02-01" if "speed" in asked else None)
    assert (end.model_usage.speed, session.retrieve().usage.list_cost.amount) == (reported.get("speed"), cents)
    cleared = product.api.agents.update(agent.id, model=asked["id"]).model
    assert (cleared.speed, cleared.inference_geo) == (None, None)


def test_a_region_binds_every_model_of_a_session_and_speed_only_those_that_have_it(product, model):
    elsewhere = Reply(calls=[Call("subagent", {"task": "Go.", "model": "openai-chat/small"})])
    model.script = in_turn(Fault(404, "not_found_error"), elsewhere)
    harness = {"fallback_models": ["claude-sonnet-5-6"], "subagents": {"model": "open"}, "memory": True}
    session = product.session(product.agent(QUICK | harness, model=FAST | IN_US))
    session.turn()
    assert "cannot be kept to this session's region" in session.results()[0]
    assert {(it.body["model"], it.body.get("speed"), it.body["inference_geo"]) for it in model.requests} == {
        ("claude-opus-5-6", "fast", "us"),
        ("claude-sonnet-5-6", None, "us"),
        ("claude-haiku-5-5", None, "us"),
    }

    product.env["REINSMAN_ALIAS"], asked = "claude-*=openai-chat/small", len(model.requests)
    product.restart()
    assert (session.turn().type, len(model.requests)) == ("retries_exhausted", asked)
    assert "model.inference_geo" in session.errors()[-1].message


def test_a_speed_or_a_region_that_cannot_be_had_is_refused(shared):
    for complaint, model, harness in (
        ("model.speed: claude-opus-4-6", FAST | {"id": "claude-opus-4-6"}, None),
        ("model.speed: bedrock/", FAST | {"id": "bedrock/us.anthropic.claude-opus-5-5"}, None),
        ("model.inference_geo: claude-sonnet-4-5", IN_US | {"id": "claude-sonnet-4-5"}, None),
        ("model.inference_geo: must be `global` or `us`, not `mars`", IN_US | {"inference_geo": "mars"}, None),
        ("model.inference_geo: openai/gpt-5", IN_US, {"fallback_models": ["openai/gpt-5"]}),
        ("model.inference_geo: ollama/small", IN_US, {"companion_model": "ollama/small"}),
    ):
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            shared.agent(harness, model=model)
    team = {"type": "coordinator", "agents": [shared.agent(name="abroad").id]}
    with pytest.raises(anthropic.BadRequestError, match="inference_geo: .* differs in `abroad`"):
        shared.session(shared.agent(model=IN_US, multiagent=team))
