"""Whatever a provider has reported is counted, and a budget binds every model that a session can reach."""

import time

import anthropic
import pytest

from rig import Call, Reply, say, wait_for
from rig.definitions import INTERRUPT, budget

BILLED = 100_000


def billed(frames):
    frames[0]["message"]["usage"]["input_tokens"] = BILLED
    return frames


def never_ends():
    return say("a long answer", hang=True, frames=lambda frames: billed(frames)[:4])


def test_an_interrupted_request_is_counted_once_in_its_span_its_thread_and_its_session(product, model):
    model.script = lambda _: never_ends()
    session = product.session()
    with product.api.sessions.events.stream(session.id, event_deltas=["agent.message"]) as stream:
        session.tell()
        next(event for event in stream if event.type == "event_delta")
    session.send(INTERRUPT)
    session.idle()
    [end] = session.events("span.model_request_end")
    [thread] = product.api.sessions.threads.list(session.id)
    [listed] = product.api.sessions.list()
    counts = [usage.input_tokens for usage in (end.model_usage, thread.usage, listed.usage, session.retrieve().usage)]
    assert counts == [BILLED] * 4
    assert listed.usage.list_cost.amount == "30"


@pytest.mark.parametrize("is_side_work", [False, True])
def test_a_request_under_way_at_a_kill_is_counted(product, model, is_side_work):
    replies = [Reply(calls=[Call("bash", {"command": "true"})], frames=billed)] * is_side_work + [never_ends()]
    model.script = lambda _: replies.pop(0) if replies else say("done")
    session = product.session(product.agent({"interventions": ["smart"]}))
    session.tell()
    wait_for(lambda: "usage.reported" in product.http.get(f"/v1/sessions/{session.id}/log").text, "the report")
    product.kill()
    product.start()
    session.idle()
    assert 0 < session.retrieve().usage.input_tokens - BILLED * (1 + is_side_work) < BILLED


def test_interrupted_side_work_is_counted_with_the_reply_that_waited_for_it(product, model):
    model.script = lambda request: Reply(calls=[Call("bash", {"command": "true"})]) if request.tools else never_ends()
    session = product.session(product.agent({"interventions": ["smart"]}))
    session.tell()
    wait_for(lambda: len(model.requests) == 2 and model.requests[-1].answered, "the judge's reply to begin")
    # Side work is not streamed, so no event says that its start has been read.
    time.sleep(0.5)
    session.send(INTERRUPT)
    session.idle()
    assert session.retrieve().usage.input_tokens == BILLED + model.requests[0].size // 4


@pytest.mark.parametrize(
    "harness",
    [
        {"fallback_models": ["claude-unlisted"]},
        {"companion_model": "claude-unlisted"},
        {"subagents": {"model": {"fixed": "claude-unlisted"}}},
    ],
)
def test_a_budget_is_refused_if_any_model_in_reach_has_no_price(product, harness):
    agent = product.agent(harness)
    with pytest.raises(anthropic.BadRequestError, match="no price is known for claude-unlisted"):
        product.session(agent, budget=budget(50))


def test_an_interrupted_grader_is_counted(product, model):
    model.script = lambda request: never_ends() if "submit_verdict" in request.tools else say("done")
    session = product.session()
    session.send(
        {"type": "user.define_outcome", "description": "Say done", "rubric": {"type": "text", "content": "It is said"}}
    )
    wait_for(lambda: len(model.requests) == 2 and model.requests[-1].answered, "the grader's reply to begin")
    time.sleep(0.5)
    session.send(INTERRUPT)
    session.idle()
    assert session.events("span.outcome_evaluation_end")[0].usage.input_tokens == BILLED
    assert session.retrieve().usage.input_tokens > BILLED
