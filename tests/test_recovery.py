"""The server, its sandboxes or both die by SIGKILL, and a second process shares the data."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from rig import (
    ASK_FIRST,
    Product,
    Session,
    bash,
    cli,
    confirmation,
    in_turn,
    message,
    say,
    steps,
    text_of,
    until_idle,
    wait_for,
)


@pytest.mark.parametrize("seed", range(3))
def test_kills_at_random_moments_lose_nothing_and_repeat_nothing(product, model, seed):
    count, chance = 12, random.Random(seed)
    model.script = steps(*(bash(f"echo {n} >> trail; sleep 0.03") for n in range(count)), bash("cat trail"))
    sessions = [product.session(initial_events=[message()]) for _ in range(3)]
    for _ in range(8):
        time.sleep(chance.uniform(0, 0.12))
        seen = product.http.get(f"/v1/sessions/{sessions[0].id}/log").json()["data"]
        product.restart()
        assert product.http.get(f"/v1/sessions/{sessions[0].id}/log?to={len(seen)}").json()["data"] == seen
    for session in sessions:
        assert session.idle().type == "end_turn"
        assert session.results()[-1].split() == [str(n) for n in range(count)]
        calls = [e.id for e in session.events("agent.tool_use")]
        assert [e.tool_use_id for e in session.events("agent.tool_result")] == calls


def test_sends_retried_through_kills_are_logged_once_each_and_in_order(product):
    session, chance = product.session(), random.Random(1)

    def send(n):
        try:
            path, key = f"/v1/sessions/{session.id}/events", {"idempotency-key": str(n)}
            return product.http.post(path, json={"events": [message(str(n))]}, headers=key).raise_for_status()
        except httpx2.TransportError:
            return None

    with ThreadPoolExecutor(1) as client:
        sends = [client.submit(wait_for, lambda n=n: send(n), "the server", every=0.005) for n in range(100)]
        for moment in sorted(chance.sample(range(90), 6)):
            sends[moment].result()
            time.sleep(chance.uniform(0, 0.005))
            product.restart()
    acknowledged = [sent.result().json()["data"][0]["id"] for sent in sends]
    wait_for(lambda: session.retrieve().status == "idle", "the queue to drain")
    assert [(e.id, text_of(e)) for e in session.events("user.message")] == [
        (id, str(n)) for n, id in enumerate(acknowledged)
    ]


def test_a_command_outlives_the_server(product, model):
    model.script = steps(bash("echo x >> count; sleep 1; echo built"), bash("wc -l < count"))
    session = product.session(initial_events=[message()])
    wait_for(lambda: product.runs("sleep 1"), "the command")
    product.restart()
    session.idle()
    assert [r.strip() for r in session.results()] == ["built", "1"]


@pytest.mark.parametrize("server_too", [False, True])
def test_a_call_whose_sandbox_died_fails_once_and_its_files_stay(product, model, server_too):
    model.script = steps(bash("echo x >> count; sleep 30"), bash("wc -l < count"))
    session = product.session(initial_events=[message()])
    wait_for(lambda: product.runs("sleep 30"), "the command")
    if server_too:
        product.close()
        product.start()
    else:
        product.kill_sandboxes()
    session.idle()
    assert (session.events("agent.tool_result")[0].is_error, session.results()[1].strip()) == (True, "1")


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_model_call_that_was_cut_off_starts_again(product, model, stop):
    model.script = in_turn(say("never", delay=60), say("recovered"))
    session = product.session(initial_events=[message()])
    wait_for(lambda: model.turns, "the request")
    getattr(product.process, stop)()
    product.process.wait(10)
    product.start()
    assert (session.idle().type, session.answer()) == ("end_turn", "recovered")


def test_an_approval_waits_through_a_restart(product, model):
    model.script = steps(bash("echo approved"))
    session = product.session(product.agent(tools=[ASK_FIRST]))
    [call] = session.turn().event_ids
    product.restart()
    session.send(confirmation(call))
    session.idle()
    assert session.results()[0].strip() == "approved"


def test_run_works_beside_a_server_that_only_shows_its_session(product, model, project):
    model.script = steps(bash("echo here > made"))
    served = product.session(initial_events=[message()])
    served.idle()
    done = cli(model, project, "run", "--model", "claude-sonnet-4-5", "--json", "go", beside=product)
    assert (done.returncode, (project / "made").read_text()) == (0, "here\n")
    local = json.loads(done.stdout.splitlines()[0])["session_id"]
    assert product.http.get(f"/v1/sessions/{local}").json()["directory"]
    assert [s.id for s in product.api.sessions.list()] == [local, served.id]
    assert served.turn().type == "end_turn"


def test_a_second_server_streams_the_first_s_session_and_takes_it_over(product, model):
    model.script = in_turn(say("never", delay=60), say("taken over"))
    session = product.session(initial_events=[message()])
    wait_for(lambda: model.turns, "the request")
    with closing(Product(model, product.root)) as second, second.api.sessions.events.stream(session.id) as stream:
        Session(second.api, session.id).tell("from the second")
        assert len(model.turns) == 1
        product.kill()
        until_idle(stream)
        assert "from the second" in model.turns[-1].text
