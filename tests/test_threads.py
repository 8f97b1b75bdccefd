"""Teams and their threads, and steering a session between turns."""

import anthropic
import pytest

from rig import INTERRUPT, Call, Reply, bash, budget, in_turn, say, text_of, until_idle, wait_for

FEATURES = "multiagent_20261001"


def coordinator(*agents):
    return {"type": "coordinator", "agents": list(agents)}


def delegating(product, model, work, **sent):
    """A session whose coordinator sends one message, to a worker that answers with `work`."""
    worker = product.agent(name="worker", system="You are the worker.")
    lead = in_turn(Reply(calls=[Call("send_to_agent", {"agent": "worker", "message": "count", **sent})]))
    model.script = lambda request: (
        work(request) if "You are the worker." in str(request.body.get("system")) else lead(request)
    )
    subagents = {"type": "enabled", "predefined_agents": [worker.id]}
    return product.session(product.agent(multiagent={"type": FEATURES, "subagents": subagents}))


def test_a_roster_is_pinned_when_it_is_saved(shared):
    worker = shared.agent(name="worker", system="first")
    lead = shared.agent(name="lead", multiagent=coordinator(worker.id, {"type": "self"}))
    shared.api.agents.update(worker.id, system="second")
    lead = shared.api.agents.update(lead.id, system="leading")
    assert [(member.id, member.version) for member in lead.multiagent.agents] == [(worker.id, 1), (lead.id, 2)]
    assert shared.api.agents.update(lead.id, multiagent=lead.multiagent.to_dict()).version == 2
    team = shared.session(lead).retrieve().agent.multiagent
    assert (team.type, [member.system for member in team.agents]) == ("coordinator", ["first", "leading"])
    assert shared.api.agents.update(lead.id, multiagent=None).multiagent is None


def test_the_newer_shape_is_merged_level_by_level(shared):
    worker, lead = shared.agent(), shared.agent(multiagent={"type": FEATURES})
    assert (lead.multiagent.subagents.inline_agents.type, lead.multiagent.workflows.type) == ("enabled", "disabled")

    def update(**subagents):
        return shared.api.agents.update(lead.id, multiagent={"type": FEATURES, "subagents": subagents}).multiagent

    update(type="enabled", predefined_agents=[worker.id])
    merged = update(type="enabled", inline_agents={"type": "disabled"}).subagents
    assert (merged.inline_agents.type, [member.id for member in merged.predefined_agents]) == ("disabled", [worker.id])
    assert shared.session(lead).retrieve().agent.multiagent.type == FEATURES
    assert update(type="disabled").subagents.type == "disabled"
    assert update(type="enabled").subagents.predefined_agents == []


def test_a_roster_that_cannot_work_is_refused(shared):
    worker, archived = shared.agent(), shared.api.agents.archive(shared.agent().id)
    nobody = {"type": "enabled", "inline_agents": {"type": "disabled"}}
    for multiagent, problem in [
        (coordinator(worker.id, {"type": "agent", "id": worker.id}), "twice"),
        (coordinator(archived.id), "archived"),
        (coordinator(shared.agent(multiagent=coordinator(worker.id)).id), "one level"),
        (coordinator({"type": "advisor", "model": "claude-opus-4-6"}), "advisors"),
        ({"type": FEATURES, "advisor": {"type": "enabled", "model": "claude-opus-4-6"}}, "advisors"),
        ({"type": FEATURES, "workflows": {"type": "enabled"}}, "workflows"),
        ({"type": FEATURES, "subagents": nobody}, "must name an agent"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=problem):
            shared.agent(multiagent=multiagent)


def test_a_member_works_in_a_thread_that_is_listed_read_and_archived(product, model):
    session, threads = delegating(product, model, in_turn(bash("echo 3"), say("three"))), product.api.sessions.threads
    session.turn()
    assert text_of(session.events("agent.thread_message_received")[0]) == "three"
    primary, child = threads.list(session.id, limit=1)
    assert (child.parent_thread_id, child.agent.name, child.status) == (primary.id, "worker", "idle")
    assert primary.usage.output_tokens + child.usage.output_tokens == session.retrieve().usage.output_tokens
    assert list(threads.events.list(primary.id, session_id=session.id)) == session.events()
    own = list(threads.events.list(child.id, session_id=session.id, limit=3))
    assert ([text_of(e) for e in own if e.type == "agent.tool_result"], session.results()) == (["3\n"], [])

    with threads.events.stream(child.id, session_id=session.id, extra_headers={"Last-Event-ID": own[0].id}) as stream:
        assert threads.archive(child.id, session_id=session.id).archived_at
        assert [next(stream) for _ in own[1:]] == own[1:]
        assert next(stream).type == "session.thread_status_terminated"
    assert threads.archive(child.id, session_id=session.id) == threads.retrieve(child.id, session_id=session.id)
    assert [thread.id for thread in threads.list(session.id, statuses=["terminated"])] == [child.id]
    with pytest.raises(anthropic.BadRequestError, match="primary"):
        threads.archive(primary.id, session_id=session.id)
    with pytest.raises(anthropic.NotFoundError):
        threads.retrieve(child.id, session_id=product.session().id)


def test_an_interrupt_stops_the_thread_that_it_names(product, model):
    session = delegating(product, model, in_turn(bash("sleep 62")), agent="helper", instructions="You are the worker.")
    session.tell()
    wait_for(lambda: product.runs("sleep 62"), "the command to start")
    threads = product.api.sessions.threads
    _, child = threads.list(session.id)
    assert (child.agent.type, child.status) == ("inline", "running")
    with pytest.raises(anthropic.BadRequestError, match="interrupt it first"):
        threads.archive(child.id, session_id=session.id)
    session.send(INTERRUPT | {"session_thread_id": child.id})
    session.idle()
    wait_for(lambda: not product.runs("sleep 62"), "the command to end")
    assert threads.archive(child.id, session_id=session.id).status == "terminated"


def test_compaction_on_demand_replaces_the_history_by_a_summary(product, model):
    model.script = lambda request: say(f"old reply {request.step}" if request.tools else "the gist " * 30)
    session = product.session()
    product.http.post(f"/v1/sessions/{session.id}/compact").raise_for_status()
    wait_for(lambda: session.retrieve().status == "idle", "an empty history to be left alone")
    for text in ("one", "two", "three"):
        session.turn(text)
    assert product.http.post(f"/v1/sessions/{session.id}/compact").status_code == 200
    wait_for(lambda: session.events("agent.thread_context_compacted") and session.retrieve().status == "idle", "it")
    session.turn()
    assert ("the gist" in model.turns[-1].text, "old reply 0" in model.turns[-1].text) == (True, False)


def test_a_paused_session_is_resumed(product, model):
    model.script = in_turn(bash("echo ran"))
    session = product.session(product.agent({"pause_after": ["model"]}))
    url = f"/v1/sessions/{session.id}/resume"
    assert "not paused" in product.http.post(url).text
    assert (session.turn().type, session.results()) == ("requires_action", [])
    assert product.http.post(url).status_code == 200
    wait_for(lambda: session.retrieve().status == "idle", "the turn to end")
    assert (session.results(), session.answer()) == (["ran\n"], "done")


def test_the_model_is_switched_between_turns(product, model):
    model.script = in_turn(say("one", thinking="hm"))
    session = product.session(budget=budget(100))
    session.turn()
    updated = product.api.sessions.update(session.id, extra_body={"agent": {"model": "claude-opus-4-6"}})
    session.turn()
    assert updated.agent.model.id == model.turns[-1].body["model"] == "claude-opus-4-6"
    with pytest.raises(anthropic.BadRequestError, match="no price"):
        product.api.sessions.update(session.id, extra_body={"agent": {"model": "claude-home-made"}})


def test_a_threads_stream_previews_its_text(product, model):
    model.script = in_turn(say("piece by piece"))
    session, threads = product.session(), product.api.sessions.threads
    [primary] = threads.list(session.id)
    with threads.events.stream(primary.id, session_id=session.id, event_deltas=["agent.message"]) as stream:
        session.tell()
        deltas = [event.delta.content.text for event in until_idle(stream) if event.type == "event_delta"]
    assert "".join(deltas) == "piece by piece"
