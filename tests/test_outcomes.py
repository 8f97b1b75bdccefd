"""`user.define_outcome`, through the SDK."""

import glob

import anthropic
import pytest

from rig import (
    ASK_FIRST,
    INTERRUPT,
    Call,
    Fault,
    Reply,
    Session,
    bash,
    budget,
    confirmation,
    in_turn,
    say,
    steps,
    until_idle,
    wait_for,
)
from rig.product import TOOLSET
from rig.services import Host
from rig.team import Team, met, reads, role, verdict

REPORT = "/mnt/session/outputs/report"


def outcome(**more):
    rubric = {"type": "text", "content": "- the findings are ranked"}
    return {"type": "user.define_outcome", "description": "A report", "rubric": rubric, **more}


def revises(*scores):
    """An agent that writes each score in turn, and ends its turn after each."""
    return steps(*(reply for score in scores for reply in (bash(f"echo {score} > {REPORT}"), say("Delivered."))))


def ends(session):
    return session.events("span.outcome_evaluation_end")


def results(session):
    return [end.result for end in ends(session)]


def states(session):
    return [state.result for state in session.retrieve().outcome_evaluations]


def graders(model):
    return [r for r in model.turns if role(r) == "evaluator"]


def held_in_grading(product, model):
    model.script = Team(revises(10), reads(REPORT, lambda score: say("never", delay=600)))
    session = product.session()
    session.send(outcome())
    wait_for(lambda: len(graders(model)) == 2, "the grader's second step")
    return session


def test_work_is_revised_until_satisfied_without_going_idle(product, model):
    model.script = Team(revises(5, 9.5), reads(REPORT))
    session = product.session(product.agent(system="house style"))
    with product.api.sessions.events.stream(session.id) as stream:
        (sent,) = session.send(outcome()).data
        events = until_idle(stream)
    edges = ("span.outcome_evaluation_start", "span.outcome_evaluation_end")
    first, first_end, second, second_end = [e for e in events if e.type in edges]
    assert [(e.outcome_evaluation_start_id, e.iteration, e.result) for e in (first_end, second_end)] == [
        (first.id, 0, "needs_revision"),
        (second.id, 1, "satisfied"),
    ]
    assert (sent.max_iterations, sent.outcome_id) == (3, first.outcome_id)
    (state,) = session.retrieve().outcome_evaluations
    assert (state.result, state.iteration, state.completed_at) == ("satisfied", 1, second_end.processed_at)
    assert any("feedback on 5" in r.text for r in model.turns if role(r) == "generator")
    assert all("are ranked" in r.text and "house style" not in r.text for r in graders(model))
    assert not any("echo 5" in r.text for r in graders(model))
    assert second_end.usage.output_tokens == 40
    assert session.retrieve().usage.output_tokens == 20 * len(model.requests)
    assert [it.id for it in product.api.sessions.list()] == [session.id]
    (delivered,) = product.api.files.list(scope_id=session.id)
    assert product.api.files.download(delivered.id).read() == b"9.5\n"
    assert session.run(model, f"cat {REPORT}; ls").split() == ["9.5"]
    assert len(ends(session)) == 2


@pytest.mark.parametrize("has_worked_before", [False, True])
def test_the_grader_is_shown_what_has_changed_since_the_outcome_was_defined(product, model, has_worked_before):
    session = product.session()
    if has_worked_before:
        session.run(model, "echo pear > earlier; echo apple > fruit")
    model.script = Team(in_turn(bash(f"echo medlar > fruit; echo ranked > {REPORT}")), lambda _: verdict(10))
    session.send(outcome())
    wait_for(lambda: results(session), "the verdict")
    shown = [words in graders(model)[0].text for words in ("+medlar", "+ranked", "-apple", "earlier")]
    assert shown == [True, True, has_worked_before, False]


@pytest.mark.parametrize(("given", "result"), [("", "failed"), ("aa", "failed"), ("ab", "satisfied")])
def test_a_pass_needs_evidence_for_each_item_of_the_rubric(product, model, given, result):
    model.script = Team(steps(), lambda _: verdict(10, criteria=[met(name) for name in given]))
    session = product.session()
    session.send(outcome(rubric={"type": "text", "content": "# Report\n- ranked\n  - by severity\n- cited"}))
    session.idle()
    assert results(session) == [result]


def test_a_long_grading_says_that_it_goes_on_and_keeps_to_the_region(product, model):
    model.script = Team(steps(), lambda _: say("never", delay=600))
    session = product.session(product.agent(model={"id": "claude-opus-5-5", "speed": "fast", "inference_geo": "us"}))
    (sent,) = session.send(outcome()).data
    beat = wait_for(lambda: session.events("span.outcome_evaluation_ongoing"), "a heartbeat", every=0.25)[0]
    assert (beat.outcome_id, beat.iteration, states(session)) == (sent.outcome_id, 0, ["evaluating"])
    (asked,) = wait_for(lambda: graders(model), "the grader")
    assert (asked.body["inference_geo"], "speed" in asked.body) == ("us", False)


def test_the_last_iteration_is_followed_by_one_ungraded_turn(product, model):
    model.script = Team(revises(1, 2, 3), reads(REPORT))
    session = product.session()
    session.send(outcome(max_iterations=2))
    assert session.idle().type == "end_turn"
    assert results(session) == ["needs_revision", "max_iterations_reached"]
    assert role(model.turns[-1]) == "generator"
    assert states(session) == ["max_iterations_reached"]


@pytest.mark.parametrize("reply", [say("Perfect."), verdict(12), Fault(401, "authentication_error")])
def test_a_grader_with_no_verdict_fails_the_outcome(product, model, reply):
    model.script = Team(steps(), lambda r: reply)
    session = product.session()
    session.send(outcome())
    session.idle()
    assert (results(session), ends(session)[0].explanation[:6]) == (["failed"], "model:")


def test_one_at_a_time_and_an_interrupt_makes_room(product, model):
    session = held_in_grading(product, model)
    assert states(session) == ["evaluating"]
    with pytest.raises(anthropic.BadRequestError, match="still working on an outcome"):
        session.send(outcome())
    session.send(INTERRUPT)
    session.idle()
    model.script = Team(steps(), reads(REPORT))
    session.send(outcome())
    session.idle()
    assert results(session) == states(session) == ["interrupted", "satisfied"]
    wait_for(lambda: len(glob.glob(f"{product.data}/sandboxes/*/outputs/report")) == 1, "the graders' copies to go")


def test_a_grader_goes_on_where_it_was_after_a_kill(product, model):
    session = held_in_grading(product, model)
    product.kill()
    model.script = Team(revises(10), reads(REPORT))
    product.start()
    session.idle()
    assert (results(session), len(session.events("span.outcome_evaluation_start"))) == (["satisfied"], 1)
    assert [r.step for r in graders(model)] == [0, 1, 1]
    wait_for(lambda: len(glob.glob(f"{product.data}/sandboxes/*/outputs/report")) == 1, "the grader's copy to go")


@pytest.mark.parametrize("snapshots", [True, False])
def test_the_grader_has_the_workspace_and_the_uploads_and_asks_no_one(product, model, snapshots):
    upload = product.api.files.upload(file=("data.txt", b"uploaded\n", "text/plain"))
    look = bash("cat made /mnt/session/uploads/data.txt")
    model.script = Team(steps(bash("echo built > made")), steps(look, verdict(10)))
    resource = {"type": "file", "file_id": upload.id, "mount_path": "/mnt/session/uploads/data.txt"}
    session = product.session(product.agent({"snapshots": snapshots}, tools=[ASK_FIRST]), resources=[resource])
    session.send(outcome())
    session.send(confirmation(session.idle().event_ids[0]))
    session.idle()
    assert (results(session), graders(model)[1].results[0].split()) == (["satisfied"], ["built", "uploaded"])


def asking_for(tool):
    return {"tools": [TOOLSET | {"configs": [{"name": tool, "permission_policy": {"type": "always_ask"}}]}]}


@pytest.mark.parametrize(
    ("writer", "hosts", "reached"),
    [
        ({}, ["127.0.0.2"], ["/fetched", "/run"]),
        ({}, [], []),
        (asking_for("bash"), ["127.0.0.2"], ["/fetched"]),
        (asking_for("web_fetch"), ["127.0.0.2"], ["/run"]),
        ({"tools": [TOOLSET | {"configs": [{"name": "web_fetch", "url_sources": {}}]}]}, ["127.0.0.2"], ["/run"]),
        ({"harness": {"interventions": ["ask"]}}, ["127.0.0.2"], []),
    ],
)
def test_the_grader_reaches_what_the_writer_reaches_unchecked(product, model, writer, hosts, reached):
    with Host() as host:
        look = Reply(calls=[Call("web_fetch", {"url": f"{host.url}/fetched"}), *bash(f"curl -s {host.url}/run").calls])
        model.script = Team(steps(say(f"See {host.url}/fetched")), steps(look, verdict(10)))
        session = product.session(product.agent(**writer), product.environment(hosts))
        session.send(outcome())
        session.idle()
    assert (results(session), [hit.path for hit in host.hits]) == (["satisfied"], reached)

    def audited():
        return any(it["allowed"] for it in product.http.get(f"/v1/sessions/{session.id}/egress").json()["data"])

    assert wait_for(audited, "the audit trail") if reached else not audited()


def test_grading_is_paid_from_the_sessions_budget(product, model):
    model.script = Team(steps(), lambda r: bash(f"seq {r.step} 900"))
    session = product.session(budget=budget(2))
    session.send(outcome())
    session.idle()
    assert "budget" in ends(session)[0].explanation
    assert sum(r.size // 4 * 3 + 300 for r in model.requests[:-1]) < 20_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_rubric_may_be_a_file_and_an_outcome_may_open_the_session(product, model, encoding):
    model.script = Team(steps(say("Forty-two.")), steps(verdict(10, criteria=[met("один"), met("два")])))
    upload = product.api.files.upload(file=("rubric.md", "- один\r\n- два".encode(encoding), "text/markdown"))
    opening = [outcome(rubric={"type": "file", "file_id": upload.id})]
    made = product.api.sessions.create(
        agent=product.agent().id, environment_id=product.environment().id, initial_events=opening
    )
    assert [state.result for state in made.outcome_evaluations] == ["pending"]
    session = Session(product.api, made.id)
    session.idle()
    assert session.events("user.define_outcome")[0].rubric.content == "- один\n- два"
    assert results(session) == ["satisfied"]
    assert all(text in graders(model)[0].text for text in ("два", "Forty-two."))


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"description": " "}, "description"),
        ({"rubric": {"type": "text", "content": ""}}, "rubric.content"),
        ({"rubric": {"type": "text", "content": "x" * 262_145}}, "rubric.content"),
        ({"rubric": {"type": "url"}}, "rubric.type"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"max_iterations": 21}, "max_iterations"),
    ],
)
def test_a_bad_outcome_is_refused_by_its_field(shared, fields, path):
    session = shared.session()
    with pytest.raises(anthropic.BadRequestError, match=rf"events\[0\].{path}"):
        session.send(outcome(**fields))
    assert states(session) == []
