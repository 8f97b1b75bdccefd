"""Agents and their versions."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from rig import WEATHER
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
