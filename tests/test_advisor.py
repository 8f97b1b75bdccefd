"""A second model that the agent consults."""

import json

import anthropic
import pytest

from rig import INTERRUPT, Call, Fault, Reply, bash, budget, cli, in_turn, say, steps, text_of, until_idle, wait_for
from test_threads import FEATURES, coordinator

ADVISOR = "anthropic.advisor"
WISE = "claude-opus-4-6"
CONSULT = Reply(text="Is an index needed?", calls=[Call("advisor", {})])
ADVICE = "Check the index first."
SLOW = say(ADVICE, delay=600)


def entry(name=WISE):
    return {"type": "advisor", "model": name}


def is_advisors(request):
    return "You advise an AI agent" in request.text


def script(agent, *advice):
    """The advisor gives these replies in turn, and then always the last."""
    left = list(advice)
    return lambda request: (left.pop(0) if left[1:] else left[0]) if is_advisors(request) else agent(request)


def asked(model):
    return [request for request in model.requests if is_advisors(request)]


def advised(product, name=WISE, **fields):
    agent = product.agent({"retry": {"initial_ms": 1}}, system="Mind the quinces.", multiagent=coordinator(entry(name)))
    return product.session(agent, **fields)


@pytest.mark.parametrize("name", [WISE, "openai-chat/wise"])
def test_a_consultation_is_a_thread_that_ends_itself(product, model, name):
    model.script = script(steps(bash("echo $((6 * 7))"), CONSULT), say(ADVICE))
    session, threads = advised(product, name), product.api.sessions.threads
    with product.api.sessions.events.stream(session.id) as stream:
        session.tell("speed up the query")
        events = until_idle(stream)
    names = ("agent_name", "from_agent_name", "to_agent_name")
    assert [it.type for it in events if ADVISOR in [getattr(it, name, None) for name in names]] == [
        "session.thread_created",
        "session.thread_status_running",
        "agent.thread_message_received",
        "session.thread_status_idle",
        "session.thread_status_terminated",
    ]
    assert [it.name for it in session.events("agent.tool_use")] == ["bash"]
    [request] = asked(model)
    assert (request.tools, request.body["model"]) == ([], name.removeprefix("openai-chat/"))
    assert all(it in request.text for it in ("Mind the quinces", "speed up the query", "42", "Is an index needed?"))
    assert (model.turns[-1].results[-1], model.turns[-1].text.count(ADVICE)) == (ADVICE, 1)
    assert "send_to_agent" not in model.turns[0].tools

    primary, child = threads.list(session.id)
    assert (child.agent.to_dict(), child.parent_thread_id, child.status) == (entry(name), primary.id, "terminated")
    assert (child.usage.output_tokens, session.retrieve().usage.output_tokens) == (20, 80)
    own = threads.events.list(child.id, session_id=session.id)
    assert [text_of(it) for it in own if it.type == "agent.thread_message_sent"] == [ADVICE]


def test_it_is_saved_and_shown_in_both_shapes(shared):
    worker = shared.agent()
    lead = shared.agent(multiagent=coordinator(entry(), worker.id))
    assert [it.type for it in lead.multiagent.agents] == ["agent", "advisor"]
    assert shared.api.agents.update(lead.id, multiagent=lead.multiagent.to_dict()).version == 1
    assert shared.session(lead).retrieve().agent.multiagent.agents[1].to_dict() == entry()

    def update(**features):
        return shared.api.agents.update(lead.id, multiagent={"type": FEATURES, **features}).multiagent.advisor.to_dict()

    enabled = {"type": "enabled", "model": WISE}
    assert update() == {"type": "disabled"}
    assert update(advisor=enabled) == update(subagents={"type": "disabled"}) == update(subagents=None) == enabled
    assert shared.session(lead).retrieve().agent.multiagent.advisor.to_dict() == enabled
    assert update(advisor=None) == {"type": "disabled"}


def test_one_that_cannot_work_is_refused(shared):
    for multiagent, problem in [
        (coordinator(entry(), entry()), "multiagent.agents: there is one advisor at most"),
        (coordinator(entry(), shared.agent(name=ADVISOR).id), "kept for the advisor"),
        (coordinator(entry("nobody/wise")), "its advisor: .*nobody"),
        (coordinator(entry("")), r"multiagent.agents\[0\].model"),
        ({"type": FEATURES, "subagents": {"type": "enabled", "predefined_agents": [entry()]}}, "predefined_agents"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=problem):
            shared.agent(multiagent=multiagent)
    with pytest.raises(anthropic.BadRequestError, match="no price is known for claude-unlisted"):
        advised(shared, "claude-unlisted", budget=budget(100))


@pytest.mark.parametrize(
    ("reply", "requests"), [(Fault(529, "overloaded_error"), 3), (say("I will", stop="refusal"), 1), (Reply(), 3)]
)
def test_its_failure_does_not_fail_the_turn(product, model, reply, requests):
    model.script = script(steps(CONSULT), reply)
    session = advised(product)
    assert (session.turn().type, session.errors(), len(asked(model))) == ("end_turn", [], requests)
    assert "gave no advice" in model.turns[-1].results[0]
    assert session.events("agent.thread_message_received") == []


@pytest.mark.parametrize("is_named", [False, True])
def test_an_interrupt_ends_it_and_the_turn_unless_it_names_its_thread(product, model, is_named):
    model.script = script(steps(CONSULT), SLOW)
    session = advised(product)
    session.tell()
    wait_for(lambda: asked(model) and session.events("session.thread_created"), "the consultation")
    _, child = product.api.sessions.threads.list(session.id)
    session.send({**INTERRUPT, "session_thread_id": child.id} if is_named else INTERRUPT)
    assert (session.idle().type, len(model.turns)) == ("end_turn", 1 + is_named)
    assert product.api.sessions.threads.retrieve(child.id, session_id=session.id).status == "terminated"


def test_it_waits_at_the_budget_and_goes_on_when_that_is_raised(product, model):
    model.script = script(steps(CONSULT), say(ADVICE))
    session = advised(product, budget=budget(1))
    assert (session.turn("word " * 8000).type, asked(model)) == ("budget_reached", [])
    product.api.sessions.update(session.id, budget=budget(500))
    wait_for(lambda: model.turns[-1].results == [ADVICE], "the advice")


def test_it_is_asked_again_after_a_kill_and_once_in_a_reply(product, model):
    model.script = script(steps(Reply(calls=[Call("advisor", {}), Call("advisor", {})])), SLOW, say(ADVICE))
    session = advised(product)
    session.tell()
    wait_for(lambda: asked(model), "the consultation")
    product.restart()
    assert session.idle().type == "end_turn"
    first, second = model.turns[-1].results
    assert (first, "once in a reply" in second, len(session.events("session.thread_created"))) == (ADVICE, True, 1)


def test_a_script_can_consult_it_once_too(product, model):
    program = "for (const it of await Promise.allSettled([tools.advisor({}), tools.advisor({})])) console.log(it.value)"
    model.script = script(steps(Reply(calls=[Call("run_script", {"script": program})])), say(ADVICE))
    product.session(product.agent({"scripts": True, "advisor": WISE})).turn()
    assert (model.turns[-1].results, len(asked(model))) == ([f"{ADVICE}\nundefined\n"], 1)
    assert model.turns[-1].text.count(ADVICE) == 1


def test_a_long_conversation_is_cut_to_what_it_can_take(product, model):
    model.script = script(steps(CONSULT), say(ADVICE))
    advised(product, "openai-chat/wise").turn("start " + "word " * 90_000 + "end")
    [request] = asked(model)
    assert (request.size < 400_000, "start word" in request.text, "word end" in request.text) == (True, True, True)


def test_a_run_has_the_advisor_of_its_settings_and_its_subagents_have_none(model, project):
    (project.parent / "settings.json").write_text(json.dumps({"harness": {"advisor": WISE}}))
    delegate = Reply(calls=[Call("subagent", {"task": "look"})])
    model.script = script(in_turn(CONSULT, delegate, say("Looked."), say("All done.")), say(ADVICE))
    done = cli(model, project, "run", "--model", "claude-sonnet-4-5", "--config", "../settings.json", "go")
    assert (done.stdout, ADVICE in done.stderr) == ("All done.\n", True)
    assert ["advisor" in request.tools for request in model.turns] == [True, True, False, True]
