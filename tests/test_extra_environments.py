"""One session with several sandboxes, among which the model picks."""

import os

import anthropic
import pytest

from rig import INTERRUPT, Session, bash, in_turn, steps, wait_for
from rig.model import Call, Reply
from rig.services import Host


def call(tool, environment, **arguments):
    return Call(tool, {**arguments, "environment": environment})


def bash_in(environment, command):
    return Reply(calls=[call("bash", environment, command=command)])


def extras(**environments):
    return {"extra_environments": [{"name": name, "environment_id": it.id} for name, it in environments.items()]}


def test_each_environment_has_its_own_files_and_shell(product, model):
    lab = product.api.environments.create(name="lab", description="Has the compiler.")
    session = product.session(extra_body=extras(lab=lab, spare=product.environment()))
    model.script = steps(
        bash_in("lab", "export WHO=lab; echo one > f"),
        bash("export WHO=main; echo two > f"),
        Reply(calls=[call("read", "lab", file_path="f"), call("read", "main", file_path="f")]),
        bash_in("lab", "echo $WHO"),
        bash_in("main", "echo $WHO"),
        bash_in("moon", "true"),
    )
    assert session.turn().type == "end_turn"
    *_, in_lab, in_main, refused = session.results()
    assert {text.split()[-1] for text in session.results()[2:4]} == {"one", "two"}
    assert (in_lab, in_main) == ("lab\n", "main\n")
    assert "must be one of: main, lab, spare" in refused

    request = model.turns[0].body
    assert "- lab: Has the compiler." in str(request["system"])
    choices = {it["name"]: it["input_schema"]["properties"].get("environment") for it in request["tools"]}
    assert choices["grep"]["enum"] == ["main", "lab", "spare"]
    assert choices["web_fetch"] is None
    assert [it["name"] for it in session.retrieve().extra_environments] == ["lab", "spare"]

    assert len(list((product.data / "sandboxes").glob("sesn_*"))) == 2, "`spare` was never needed"
    product.api.sessions.delete(session.id)
    assert not list((product.data / "sandboxes").glob("sesn_*"))
    wait_for(lambda: not product.sandboxes(), "both sandboxes to end")


def test_each_environment_has_its_own_network_and_all_share_the_audit(product, model):
    with Host() as host:
        session = product.session(extra_body=extras(open=product.environment([host.address])))
        model.script = steps(bash(f"curl -s {host.url}"), bash_in("open", f"curl -s {host.url}"))
        session.turn()
    assert ["hello from the host" in text for text in session.results()] == [False, True]
    audit = product.http.get(f"/v1/sessions/{session.id}/egress").json()["data"]
    assert [request["allowed"] for request in audit] == [False, True]


def test_a_call_in_an_extra_environment_outlives_the_server(product, model):
    session = product.session(extra_body=extras(lab=product.environment()))
    model.script = steps(bash_in("lab", "echo x >> count; sleep 1.01; echo built"), bash_in("lab", "wc -l < count"))
    session.tell()
    wait_for(lambda: product.runs("sleep 1.01"), "the command")
    product.restart()
    assert session.idle().type == "end_turn"
    assert session.results() == ["built\n", "1\n"]


def test_an_interrupt_stops_a_call_in_an_extra_environment(product, model):
    session = product.session(extra_body=extras(lab=product.environment()))
    model.script = steps(bash_in("lab", "sleep 601"))
    session.tell()
    wait_for(lambda: product.runs("sleep 601"), "the command")
    session.send(INTERRUPT)
    session.idle()
    wait_for(lambda: not product.runs("sleep 601"), "the command to end")


def test_going_back_covers_an_extra_environment(product, model):
    session = product.session(extra_body=extras(lab=product.environment()))
    model.script = in_turn(bash_in("lab", "echo one > f"))
    session.turn()
    moment, route = {"event_id": session.events()[-1].id}, f"/v1/sessions/{session.id}"
    model.script = in_turn(bash_in("lab", "echo two > f"))
    session.turn()
    changed = product.http.get(f"{route}/diff", params={"from": moment["event_id"]}).json()["data"]
    assert [it["path"] for it in changed] == ["/environments/lab/workspace/f"]
    product.http.post(f"{route}/rewind", json=moment).raise_for_status()

    fork = Session(product.api, product.http.post(f"{route}/fork", json=moment).json()["id"])
    model.script = in_turn(bash_in("lab", "cat f || true"))
    session.turn()
    model.script = in_turn(bash_in("lab", "cat f || true"))
    fork.turn()
    assert (session.results()[-1], fork.results()[-1]) == ("one\n", "one\n")


def test_a_call_for_an_environment_that_the_session_lacks_runs_nowhere(product, model):
    session = product.session()
    model.script = steps(bash_in("lab", "touch f"), bash("ls"))
    session.turn()
    refused, listed = session.results()
    assert ("must be one of: main." in refused, listed) == (True, "(no output)")


def test_a_narrowed_environment_holds_from_the_next_turn(product, model):
    with Host() as host:
        environment = product.environment([host.address])
        session = product.session(environment=environment, extra_body=extras(lab=environment))
        for _ in range(2):
            model.script = in_turn(bash(f"curl -s {host.url}"), bash_in("lab", f"curl -s {host.url}"))
            session.turn()
            closed = {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": []}}
            product.api.environments.update(environment.id, config=closed)
    assert ["hello from the host" in text for text in session.results()] == [True, True, False, False]


def test_what_cannot_work_is_refused(product):
    cloud = product.environment()
    office = product.api.environments.create(name=os.urandom(4).hex(), config={"type": "self_hosted"})
    guest = product.agent(harness={"kind": "claude-code"})
    twice = {"extra_environments": extras(lab=cloud)["extra_environments"] * 2}
    for fields, why in [
        ({"extra_body": extras(main=cloud)}, "`main` is taken"),
        ({"extra_body": twice}, "`lab` is taken"),
        ({"extra_body": extras(**{"a b": cloud})}, "letters, digits"),
        ({"extra_body": extras(**{f"e{n}": cloud for n in range(9)})}, "0 to 8 items"),
        ({"extra_body": extras(office=office)}, "only one"),
        ({"extra_body": extras(lab=cloud), "environment": office}, "only one"),
        ({"extra_body": extras(lab=cloud), "agent": guest}, "`native`"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=why):
            product.session(**fields)
