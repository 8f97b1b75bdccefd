"""The events of a turn, in the API's order."""

import anthropic
import pytest

from rig import (
    ASK_FIRST,
    INTERRUPT,
    QUICK,
    WEATHER,
    Call,
    Fault,
    Reply,
    bash,
    confirmation,
    in_turn,
    message,
    result,
    say,
    steps,
    text_of,
    wait_for,
)

RUN = ["session.status_running", "session.thread_status_running"]
START = [*RUN, "user.message"]
IDLE = ["session.thread_status_idle", "session.usage", "session.status_idle"]


def request(*kinds):
    return ["span.model_request_start", *kinds, "span.model_request_end"]


END = [*request("agent.message"), *IDLE]


def weather(*cities):
    return Reply(calls=[Call("weather", {"city": city}) for city in cities])


def test_a_plain_turn(product, model):
    text = "控制面 \u202eשלום 👩🏽‍🚀 nul\u0000 line\u2028end"
    model.script = steps(say(text, thinking="hm"))
    session = product.session()
    [sent] = session.tell(text).data
    assert session.idle().type == "end_turn"
    assert session.kinds() == [*START, *request("agent.thinking", "agent.message"), *IDLE]
    [logged] = session.events("user.message")
    assert (sent.processed_at, logged.id, text_of(logged), session.answer()) == (None, sent.id, text, text)
    times = [event.processed_at for event in session.events()]
    assert times == sorted(times)
    assert session.retrieve().usage.output_tokens == 20


def test_a_built_in_tool(product, model):
    model.script = steps(bash("echo $((6 * 7))"))
    session = product.session()
    session.turn()
    assert session.kinds() == [*START, *request("agent.tool_use"), "agent.tool_result", *END]
    assert session.events("agent.tool_result")[0].tool_use_id == session.events("agent.tool_use")[0].id
    assert model.turns[-1].results[0].strip() == "42"


def test_a_custom_tool(product, model):
    model.script = steps(weather("Oslo"))
    session = product.session(product.agent(tools=[WEATHER]))
    [call] = session.turn().event_ids
    session.send(result(call, "minus four"))
    session.idle()
    assert session.kinds() == [*START, *request("agent.custom_tool_use"), *IDLE, "user.custom_tool_result", *RUN, *END]
    assert model.turns[-1].results == ["minus four"]


@pytest.mark.parametrize(
    ("verdict", "more", "told"), [("allow", {}, "ran-2"), ("deny", {"deny_message": "not today"}, "not today")]
)
def test_an_approval(product, model, verdict, more, told):
    model.script = steps(bash("echo ran-$((1 + 1))"))
    session = product.session(product.agent(tools=[ASK_FIRST]))
    [call] = session.turn().event_ids
    session.send(confirmation(call, verdict, **more))
    session.idle()
    asked = [*START, *request("agent.tool_use"), *IDLE]
    assert session.kinds() == [*asked, "user.tool_confirmation", *RUN, "agent.tool_result", *END]
    assert told in model.turns[-1].results[0]
    assert session.events("agent.tool_result")[0].is_error == (verdict == "deny")


def test_a_retry(product, model):
    model.script = in_turn(Fault(529, "overloaded_error"))
    session = product.session(product.agent(QUICK))
    session.turn()
    waiting = ["session.error", "session.thread_status_rescheduled", "session.status_rescheduled"]
    assert session.kinds() == [*START, *request(), *waiting, *RUN, *END]
    assert [e.is_error for e in session.events("span.model_request_end")] == [True, False]


def test_giving_up(product, model):
    model.script = in_turn(*[Fault(500)] * 3)
    session = product.session(product.agent(QUICK))
    assert session.turn().type == "retries_exhausted"
    assert session.kinds()[-6:] == [*request(), "session.error", *IDLE]
    assert [e.error.retry_status.type for e in session.events("session.error")] == ["retrying", "retrying", "exhausted"]
    assert session.turn().type == "end_turn"


def test_a_disabled_tool_is_denied(product, model):
    model.script = steps(bash("echo ran"))
    toolset = {"type": "agent_toolset_20260401", "configs": [{"name": "bash", "enabled": False}]}
    session = product.session(product.agent(tools=[toolset]))
    session.turn()
    [use], [outcome] = session.events("agent.tool_use"), session.events("agent.tool_result")
    assert (use.evaluated_permission, use.evaluation, outcome.is_error) == ("deny", None, True)


def test_the_result_of_a_denied_custom_call_has_no_effect(product, model):
    model.script = steps(weather("Oslo"))
    session = product.session(product.agent({"guardrails": {"blocked_tools": ["weather"]}}, tools=[WEATHER]))
    assert session.turn().type == "end_turn"
    before, [call] = session.kinds(), session.events("agent.custom_tool_use")
    assert call.evaluated_permission == "deny"
    assert session.send(result(call.id)).data[0].custom_tool_use_id == call.id
    assert (session.kinds(), session.retrieve().status) == (before, "idle")


def test_calls_are_answered_one_at_a_time_and_once_each(product, model):
    model.script = steps(weather("Oslo", "Rome"))
    session = product.session(product.agent(tools=[WEATHER]))
    oslo, rome = session.turn().event_ids
    session.send(result(rome, "hot"))
    assert session.idle().event_ids == [oslo]
    for wrong, why in (
        (message(), rf"waiting on responses to events \[{oslo}\]"),
        (result(rome), rome),
        (confirmation(oslo), oslo),
    ):
        with pytest.raises(anthropic.BadRequestError, match=why):
            session.send(wrong)
    with pytest.raises(anthropic.BadRequestError):
        session.send(result(oslo, "lost with its batch"), result(rome))
    session.send(result(oslo, "cold"), message("and tomorrow?"))
    assert session.idle().type == "end_turn"
    assert model.turns[-1].results == ["cold", "hot"]
    assert "and tomorrow?" in model.turns[-1].text


def test_a_system_message_joins_the_prompt(product, model):
    session = product.session()
    session.send(message(), {"type": "system.message", "content": [{"type": "text", "text": "Answer in Danish."}]})
    session.idle()
    assert "Answer in Danish." in model.turns[0].text


def test_images_and_documents_reach_the_model(product, model):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lGODlhAQABAAAAACw="}}
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "the minutes"}}
    session = product.session()
    session.send({"type": "user.message", "content": [image, document]})
    session.idle()
    assert "R0lGODlh" in model.turns[0].text
    assert "the minutes" in model.turns[0].text


def test_an_interrupt_in_a_reply_drops_its_text(product, model):
    model.script = in_turn(say("half of it", frames=lambda f: f[:4], hang=True))
    session = product.session()
    session.tell()
    wait_for(lambda: model.turns, "the request")
    session.send(INTERRUPT)
    assert session.idle().type == "end_turn"
    assert session.kinds() == [*START, *request(), "user.interrupt", *IDLE]
    session.turn()
    assert "half" not in model.turns[-1].text


@pytest.mark.parametrize(
    ("first", "agent", "reached"),
    [
        (bash("sleep 60"), {}, lambda product, session: product.runs("sleep 60")),
        (bash("true"), {"tools": [ASK_FIRST]}, lambda product, session: session.idle()),
        (weather("Oslo", "Rome"), {"tools": [WEATHER]}, lambda product, session: session.idle()),
        (
            Fault(429, headers={"retry-after": "60"}),
            {},
            lambda product, session: session.retrieve().status == "rescheduling",
        ),
    ],
    ids=["command", "approval", "custom tools", "backoff"],
)
def test_an_interrupt_ends_any_wait_and_the_session_goes_on(product, model, first, agent, reached):
    model.script = in_turn(first)
    session = product.session(product.agent(**agent))
    session.tell()
    wait_for(lambda: reached(product, session), "the moment")
    session.send(INTERRUPT)
    assert (session.idle().type, len(model.turns)) == ("end_turn", 1)
    wait_for(lambda: not product.runs("sleep 60"), "the command to end")
    assert (session.turn().type, session.answer()) == ("end_turn", "done")


def test_an_interrupt_with_a_message_changes_course(product, model):
    model.script = in_turn(say("never", delay=60))
    session = product.session()
    session.tell()
    wait_for(lambda: model.turns, "the request")
    session.send(INTERRUPT, message("the other way"))
    wait_for(lambda: session.events("agent.message"), "the answer")
    assert "the other way" in model.turns[-1].text


def test_an_interrupt_names_a_thread_of_its_session(product, model):
    model.script = in_turn(say("never", delay=60))
    session = product.session(initial_events=[message()])
    [running] = wait_for(lambda: session.events("session.thread_status_running"), "the turn")
    with pytest.raises(anthropic.NotFoundError, match="thread"):
        session.send({**INTERRUPT, "session_thread_id": "sthr_" + "0" * 32})
    session.send({**INTERRUPT, "session_thread_id": running.session_thread_id})
    assert session.idle().type == "end_turn"


def test_an_interrupt_at_rest_starts_nothing(product, model):
    session = product.session()
    session.turn()
    session.send(INTERRUPT)
    assert session.retrieve().status == "idle"
    assert (session.turn().type, len(model.turns)) == ("end_turn", 2)
