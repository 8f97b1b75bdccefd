"""Going back through the API: fork, rewind, the files and the prompt of a moment, export and import."""

import json
import sqlite3
from contextlib import closing

import pytest

from rig import ASK_FIRST, INTERRUPT, Call, Reply, Session, bash, confirmation, in_turn, say, wait_for
from rig.services import Host, git_host

OUTPUTS = "/mnt/session/outputs"


def get(product, session, route, **params):
    return product.http.get(f"/v1/sessions/{session.id}/{route}", params=params)


def post(product, session, route, **body):
    return product.http.post(f"/v1/sessions/{session.id}/{route}", json=body)


def fork(product, session, **body):
    return Session(product.api, post(product, session, "fork", **body).raise_for_status().json()["id"])


def import_(product, export):
    params = {"agent_id": product.agent().id, "environment_id": product.environment().id}
    return product.http.post("/v1/sessions/import", params=params, content=export)


def two_turns(product, model, **fields):
    """A session, and the event between its turns."""
    session = product.session(**fields)
    model.script = in_turn(
        bash(f"echo one > f; mkdir empty; ln -s f link; chmod 751 f; echo draft > {OUTPUTS}/report"),
        say("first"),
        bash(f"echo two > f; touch later; rmdir empty; echo final > {OUTPUTS}/report; touch {OUTPUTS}/more"),
    )
    session.turn("apple")
    moment = session.events()[-1].id
    session.turn("banana")
    return session, moment


def outputs(product, session):
    files = product.api.files
    return {
        file.filename: files.download(file.id).read() for file in files.list(scope_id=session.id) if file.downloadable
    }


def is_as_after_the_first_turn(product, model, session):
    assert outputs(product, session) == {"report": b"draft\n"}
    seen = session.run(model, f"cat link; ls; stat -c %a f; cat {OUTPUTS}/*")
    assert seen.split() == ["one", "empty", "f", "link", "751", "draft"]
    assert "apple" in model.turns[-1].text
    assert "banana" not in model.turns[-1].text


def test_a_fork_has_the_history_files_and_mounts_of_that_moment_and_outlives_its_parent(product, model):
    upload = product.api.files.upload(file=("data.csv", b"quince"))
    session, moment = two_turns(product, model, resources=[{"type": "file", "file_id": upload.id}])
    child = fork(product, session, event_id=moment)
    assert session.run(model, "cat f").strip() == "two"
    product.api.sessions.delete(session.id)
    product.api.files.delete(upload.id)
    product.restart()
    is_as_after_the_first_turn(product, model, child)
    assert child.run(model, f"cat {child.retrieve().resources[0].mount_path}") == "quince"


def test_a_rewind_appends_keeps_the_spend_and_can_be_undone(product, model):
    session, moment = two_turns(product, model)
    events, usage = session.events(), session.retrieve().usage
    rewound = post(product, session, "rewind", event_id=moment).json()
    assert (session.events()[: len(events)], session.retrieve().usage.input_tokens) == (events, usage.input_tokens)
    product.restart()
    is_as_after_the_first_turn(product, model, session)
    post(product, session, "rewind", event_id=rewound["undo_event_id"]).raise_for_status()
    assert outputs(product, session) == {"report": b"final\n", "more": b""}
    assert session.run(model, "cat f; ls").split() == ["two", "f", "later", "link"]
    assert "banana" in model.turns[-1].text


def test_a_fork_at_any_event_goes_on_and_repeats_no_call(product, model):
    session = product.session()
    model.script = in_turn(bash("echo ran >> f"), say("first"))
    session.turn()
    log = get(product, session, "log").json()["data"]
    result = next(entry["position"] for entry in log if entry["type"] == "agent.tool_result")
    for entry in log:
        child = fork(product, session, event_id=entry["id"])
        assert child.retrieve().status == "idle"
        assert child.run(model, "cat f 2>/dev/null; echo end").split() == ["ran"] * (entry["position"] >= result) + [
            "end"
        ]


def test_a_fork_keeps_a_repository_with_its_edits_and_its_token(product, model, tmp_path_factory):
    token = "real-secret-4be07c19d2"
    with Host(git_host(tmp_path_factory.mktemp("git"), token)) as host:
        repository = {"type": "github_repository", "url": f"{host.url}/team/repo.git", "authorization_token": token}
        session = product.session(environment=product.environment([host.address]), resources=[repository])
        session.run(model, "touch repo/edited")
        children = [fork(product, session, event_id=session.events()[at].id) for at in (0, -1)]
        product.api.sessions.delete(session.id)
        seen = [child.run(model, "cd repo && git fetch -q && git status -s && echo end") for child in children]
        assert (seen, [child.errors() for child in children]) == (["end\n", "?? edited\nend\n"], [[], []])


def test_a_fork_stops_every_thread_of_a_team(product, model):
    worker = product.agent(name="worker", system="You are the worker.")
    lead = in_turn(Reply(calls=[Call("send_to_agent", {"agent": "worker", "message": "count"})]))
    model.script = lambda r: bash("sleep 600") if "You are the worker." in str(r.body.get("system")) else lead(r)
    session = product.session(product.agent(multiagent={"type": "coordinator", "agents": [worker.id]}))
    session.tell()
    wait_for(lambda: product.runs("sleep 600"), "the worker's command")
    child = fork(product, session)
    assert [thread.status for thread in product.api.sessions.threads.list(child.id)] == ["idle", "idle"]
    assert (child.turn().type, session.retrieve().status) == ("end_turn", "running")


def test_a_rewind_voids_an_approval(product, model):
    session = product.session(product.agent(tools=[ASK_FIRST]))
    model.script = in_turn(bash("touch never"))
    (call,) = session.turn().event_ids
    post(product, session, "rewind", event_id=session.events()[-1].id).raise_for_status()
    assert post(product, session, "events", events=[confirmation(call, "allow")]).status_code == 400
    assert session.turn().type == "end_turn"
    assert get(product, session, "tree").json()["data"] == []


def test_what_cannot_be_undone_is_listed(product, model):
    host = Host()
    session = product.session(environment=product.environment([host.address]))
    session.turn()
    moment = session.events()[-1].id
    session.run(model, f"curl -s {host.url}/; curl -s -d x {host.url}/")
    for route in ("fork", "rewind"):
        assert post(product, session, route, event_id=moment).json()["outside_effects"] == [
            f"a POST request to {host.address}"
        ]


def test_a_running_session_can_be_forked_but_not_rewound(product, model):
    session = product.session()
    model.script = in_turn(bash("echo one > f"), bash("echo two > f; sleep 600"))
    session.tell()
    wait_for(lambda: product.runs("sleep 600"), "the command")
    refused = post(product, session, "rewind", event_id=session.events()[0].id)
    assert (refused.status_code, "running" in refused.text) == (400, True)
    assert fork(product, session).run(model, "cat f").strip() == "one"
    session.send(INTERRUPT)
    session.idle()


def test_the_files_and_the_diff_of_any_moment_can_be_read(product, model):
    session, moment = two_turns(product, model)
    assert get(product, session, "tree", event_id=moment).json()["data"] == [
        {"type": "directory", "mode": 0o755, "path": "empty"},
        {"type": "file", "mode": 0o751, "size_bytes": 4, "path": "f"},
        {"type": "link", "target": "f", "path": "link"},
    ]
    assert len(get(product, session, "tree", path=OUTPUTS).json()["data"]) == 2
    content = get(product, session, "tree/content", event_id=moment, path="f")
    assert (content.text, content.headers["content-disposition"].startswith("attachment")) == ("one\n", True)
    assert get(product, session, "tree/content", path=f"{OUTPUTS}/report").text == "final\n"
    for path in ("later", "link", "empty", "../f", "/f"):
        assert get(product, session, "tree/content", event_id=moment, path=path).status_code == 404
    diff = get(product, session, "diff", **{"from": moment, "patch": "true"}).json()
    assert [(change["change"], change["path"]) for change in diff["data"]] == [
        ("removed", "empty"),
        ("modified", "f"),
        ("added", "later"),
        ("added", f"{OUTPUTS}/more"),
        ("modified", f"{OUTPUTS}/report"),
    ]
    assert "-one\n+two\n" in diff["patch"]


def test_the_prompt_of_a_step_is_what_the_model_was_sent(product, model):
    session, moment = two_turns(product, model)
    starts = session.events("span.model_request_start")
    for start, sent in zip(starts, model.turns, strict=True):
        prompt = get(product, session, "prompt", event_id=start.id).json()
        assert [tool["name"] for tool in prompt["tools"]] == sent.tools
        assert [m["role"] for m in prompt["messages"]] == [m["role"] for m in sent.body["messages"]]
        assert ("banana" in json.dumps(prompt)) == ("banana" in sent.text)
    assert get(product, session, "prompt", event_id=moment).status_code == 400


@pytest.mark.parametrize(
    ("route", "body", "status", "named"),
    [
        ("rewind", {}, 400, "event_id"),
        ("fork", {"event_id": "nonsense"}, 400, "event_id"),
        ("fork", {"file": False}, 400, "file"),
        ("rewind", {"event_id": "sevt_" + "0" * 32}, 404, "no event"),
    ],
)
def test_bad_input_is_named(shared, route, body, status, named):
    refused = post(shared, shared.session(), route, **body)
    assert (refused.status_code, named in refused.json()["error"]["message"]) == (status, True)


def test_an_export_is_imported_whole_or_not_at_all(product, model):
    session, moment = two_turns(product, model)
    export = get(product, session, "export", files="true").content
    lines = export.splitlines(keepends=True)
    request = next(index for index, line in enumerate(lines) if b"span.model_request_start" in line)
    for number, damaged in [
        (request + 1, [line.replace(b'"weight":', b'"weight":1000000000') for line in lines]),
        (4, [*lines[:3], b"{nonsense\n", *lines[4:]]),
        (4, lines[:3] + lines[4:]),
        (len(lines), lines[:-1]),
        (len(lines) - 1, [*lines[:-2], lines[-2].replace(b'"data":"', b'"data":"AAAA'), lines[-1]]),
        (1, [line for line in lines if b"export.object" not in line]),
    ]:
        refused = import_(product, b"".join(damaged))
        assert (refused.status_code, f"line {number}:" in refused.text) == (400, True), refused.text
    assert len(list(product.api.sessions.list())) == 1
    imported = Session(product.api, import_(product, export).json()["id"])
    assert outputs(product, imported) == outputs(product, session)
    assert imported.run(model, "cat f").strip() == "two"
    is_as_after_the_first_turn(product, model, fork(product, imported, event_id=moment))


def test_snapshots_go_with_the_last_session_that_names_them(product, model):
    def sql(script):
        with closing(sqlite3.connect(product.data / "snapshots/objects.db")) as database, database:
            return database.execute(script).fetchall()

    session, moment = two_turns(product, model)
    child = fork(product, session, event_id=moment)
    product.api.sessions.delete(session.id)
    product.kill()
    for table in ("objects", "snapshots"):
        sql(f"UPDATE {table} SET used_at = used_at - 7200")
    product.start()
    wait_for(lambda: (b"two\n",) not in sql("SELECT bytes FROM objects"), "the collection")
    is_as_after_the_first_turn(product, model, child)


@pytest.mark.parametrize("spoiled", [{}, {"build": "another"}, {"state": "{"}])
def test_a_long_session_wakes_and_goes_back_the_same_with_or_without_its_checkpoint(product, model, spoiled):
    def checkpoints(change):
        product.kill()
        with closing(sqlite3.connect(product.data / "reinsman.db")) as database, database:
            sql = "UPDATE records SET body = json_patch(body, ?) WHERE kind = 'checkpoint' RETURNING id"
            found = database.execute(sql, [json.dumps(change)]).fetchall()
        product.start()
        return len(found)

    def shown():
        product.restart()
        session.turn("go on")
        return [word for word in ("apple", "banana", "cherry") if word in model.turns[-1].text]

    session = product.session(product.agent({"repetition": False}))
    session.turn("apple")
    moment = session.events()[-1].id
    model.script = in_turn(
        *(Reply(calls=[Call("glob", {"pattern": f"{n}-{m}"}) for m in range(20)]) for n in range(20))
    )
    session.turn("banana")
    before, past_checkpoint = model.turns[-1].results, session.events()[-1].id
    session.turn("cherry")
    assert checkpoints(spoiled) == 1
    assert shown() == ["apple", "banana", "cherry"]
    assert model.turns[-1].results == before
    for event, words in [(past_checkpoint, ["apple", "banana"]), (moment, ["apple"])]:
        undo = post(product, session, "rewind", event_id=event).json()["undo_event_id"]
        assert shown() == shown() == words
        post(product, session, "rewind", event_id=undo).raise_for_status()
        assert shown() == shown() == ["apple", "banana", "cherry"]
    product.api.sessions.delete(session.id)
    assert checkpoints({}) == 0


def test_the_agent_s_own_root_goes_back_and_into_a_fork_with_what_it_removed(product, model):
    session = product.session()
    change = (
        "mkdir /app; echo one | tee /app/f /usr/local/f; rm /usr/bin/yes; rm -r /usr/share/misc; mkdir /usr/share/misc"
    )
    session.run(model, change)
    moment = session.events()[-1].id
    session.run(model, "echo two | tee /app/f /usr/local/f; rm /usr/bin/tac; touch /usr/bin/yes")
    assert get(product, session, "tree/content", path="/app/f").text == "two\n"
    forked = fork(product, session, event_id=moment)
    assert post(product, session, "rewind", event_id=moment).json()["not_restored"] == []
    look = "cat /app/f /usr/local/f; ls -A /usr/share/misc; ls /usr/bin/{tac,yes} 2>/dev/null; true"
    for each in (session, forked):
        assert each.run(model, look) == "one\none\n/usr/bin/tac\n"
