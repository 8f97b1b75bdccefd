"""What docs/compatibility.md promises to those who come from the hosted API."""

import asyncio

import anthropic
import pytest
from anthropic.types.beta import BetaInvalidConfigTypeChangeError, BetaInvalidMetadataError

from rig import WEATHER, Call, Reply, in_turn, say, steps, wait_for
from rig.product import MODEL, TOOLSET
from rig.refused import REFUSED


def complaint(call, *args, **fields):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        call(*args, **fields)
    return refusal.value.body["error"]["message"]


@pytest.mark.parametrize(("resource", "fields", "path"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_supported_is_refused_by_name(shared, resource, fields, path):
    good = {
        "agents": {"name": "a", "model": MODEL},
        "environments": {"name": "e"},
        "sessions": {"agent": shared.agent().id, "environment_id": shared.environment().id},
    }
    assert complaint(getattr(shared.api, resource).create, **good[resource] | fields).startswith(f"{path}: ")


def test_so_are_tunnels(shared):
    assert "does not support tunnels" in complaint(shared.api.tunnels.list)
    assert "does not support tunnels" in complaint(shared.api.tunnels.archive, "any")


def test_a_workspace_that_is_named_must_be_that_of_the_key(shared):
    agent = shared.agent()
    assert shared.api.agents.retrieve(agent.id, workspace_id="default") == agent
    assert "`default`" in complaint(shared.api.agents.archive, agent.id, workspace_id="other")
    assert shared.api.agents.retrieve(agent.id).archived_at is None


def test_no_beta_is_needed_and_none_changes_a_reply(shared):
    agent = shared.agent()
    assert shared.api.agents.retrieve(agent.id, betas=["files-api-2025-04-14"]) == agent
    assert shared.api.agents.retrieve(agent.id, extra_headers={"anthropic-beta": anthropic.omit}) == agent


def test_anthropic_cloud_is_cloud(shared):
    networking = {"type": "limited", "allowed_hosts": ["example.com"]}
    made = shared.api.environments.create(name="named", config={"type": "anthropic_cloud", "networking": networking})
    changed = shared.api.environments.update(made.id, config={"type": "anthropic_cloud"})
    assert (changed.config.type, changed.config.networking.allowed_hosts) == ("cloud", ["example.com"])


def test_the_old_shape_of_skills_is_refused_with_the_versions_that_work(shared):
    skills, old = shared.api.skills, ["skills-2025-10-02"]
    files = [("one/SKILL.md", b"---\nname: one\ndescription: One\n---\n")]
    titled = complaint(skills.create, files=files, extra_body={"display_title": "One"})
    assert titled.startswith("display_title: ")
    assert ("Python SDK 1.2.0" in titled, "TypeScript SDK 0.122.0" in titled) == (True, True)
    made = skills.create(files=files, betas=old)
    as_before = {"betas": old, "extra_headers": {"X-Stainless-Package-Version": "0.121.0"}}
    assert "1.2.0" in complaint(skills.create, files=files, **as_before)
    assert "1.2.0" in complaint(skills.versions.list, made.id, **as_before)
    assert "1.2.0" in shared.http.get(f"/v1/skills/{made.id}", headers={"anthropic-beta": f"a, {old[0]}"}).text
    assert [skill.id for skill in skills.list()] == [made.id]


def test_the_stream_has_a_short_route_too(product):
    session = product.session()
    with product.http.stream("GET", f"/v1/sessions/{session.id}/stream") as reply:
        session.tell()
        assert any('"agent.message"' in line for line in reply.iter_lines())


@pytest.mark.parametrize(("tools", "is_told"), [([TOOLSET], True), ([WEATHER], False)])
def test_an_agent_that_can_write_is_told_where_outputs_go(product, model, tools, is_told):
    product.session(product.agent(tools=tools)).turn()
    assert ("/mnt/session/outputs" in model.turns[0].text) == is_told


def test_an_upload_can_be_copied_to_mnt_user_and_changed_there(product, model):
    upload = product.api.files.upload(file=("calc.py", b"one\n"))
    session = product.session(resources=[{"type": "file", "file_id": upload.id, "mount_path": "calc.py"}])
    work = "cd /mnt/user && cp ../session/uploads/calc.py . && echo two >> calc.py && cp calc.py ../session/outputs"
    session.run(model, work)
    (output,) = [file for file in product.api.files.list(scope_id=session.id) if file.downloadable]
    assert product.api.files.download(output.id).read() == b"one\ntwo\n"


def test_a_turn_that_compaction_cannot_save_ends_with_that_error(product, model):
    model.script = in_turn(say("words " * 2000), say("more " * 2000))
    session = product.session()
    session.turn()
    session.turn()
    model.window = 100
    assert session.turn().type == "retries_exhausted"
    assert (session.errors()[-1].type, session.errors()[-1].retry_status.type) == (
        "compaction_limit_reached_error",
        "exhausted",
    )
    model.window = 10**9
    assert session.turn().type == "end_turn"


def test_a_sessions_vaults_can_be_repeated_but_not_changed(shared):
    vault, update = shared.api.vaults.create(display_name="vault").id, shared.api.sessions.update
    session = shared.session(vault_ids=[vault]).id
    assert update(session, vault_ids=[vault]).vault_ids == [vault]
    assert complaint(update, session, vault_ids=[]).startswith("vault_ids: ")


def test_a_filter_by_version_needs_its_agent(shared):
    assert complaint(shared.api.sessions.list, agent_version=1).startswith("agent_version: ")


def test_an_error_has_the_class_that_the_sdk_documents(shared):
    environment = shared.environment().id
    with pytest.raises(BetaInvalidConfigTypeChangeError):
        shared.api.environments.update(environment, config={"type": "self_hosted"})
    with pytest.raises(BetaInvalidMetadataError):
        shared.api.environments.update(environment, metadata={"k": "v" * 513})


def test_the_sdks_tool_runner_answers_a_custom_call(product, model):
    model.script = steps(Reply(calls=[Call("weather", {"city": "Lisbon"})]))
    session = product.session(product.agent(tools=[WEATHER]), async_tools={"type": "disabled"})
    session.turn()

    @anthropic.beta_async_tool
    async def weather(city: str) -> str:
        return f"mild in {city}"

    async def run():
        options = {"base_url": product.url, "api_key": product.key, "_strict_response_validation": True}
        async with anthropic.AsyncAnthropic(**options) as client:
            runner = client.beta.sessions.events.tool_runner(session.id, tools=[weather], max_idle=0.01)
            return [call async for call in runner]

    assert len(asyncio.run(run())) == 1
    assert wait_for(lambda: model.turns[-1].results, "the result") == ["mild in Lisbon"]
