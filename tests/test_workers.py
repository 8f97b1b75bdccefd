"""Self-hosted environments: the work queue, the SDK's own worker, and `reinsman worker`."""

import base64
import json
import time
from contextlib import ExitStack, closing
from threading import Event

import anthropic
import httpx2
import pytest

from rig import (
    ASK_FIRST,
    INTERRUPT,
    Call,
    Product,
    Reply,
    Session,
    bash,
    confirmation,
    in_turn,
    message,
    say,
    steps,
    text_of,
    wait_for,
)
from rig.cluster import Postgres
from rig.services import Host, mcp_server
from rig.workers import Site
from test_teams import team


@pytest.fixture
def site(product):
    with closing(Site(product)) as site:
        yield site


def results(session):
    return [text_of(event) for event in session.events("user.tool_result")]


def finish(session):
    """Waits for the end of the turn. The session is also idle whenever it waits for its worker."""
    wait_for(lambda: session.idle().type == "end_turn", "the turn to end")


def run(session, model, *commands):
    model.script = in_turn(*map(bash, commands))
    session.tell()
    finish(session)
    return results(session)[-len(commands) :]


def token_of(item):
    return json.loads(base64.urlsafe_b64decode(item.secret + "=="))["sessions_token"]


def status(product, credential, method, path, body=None):
    headers = {"authorization": f"Bearer {credential}"}
    return httpx2.request(method, f"{product.url}/v1/{path}", headers=headers, json=body, verify=False).status_code


def test_an_item_goes_from_queued_to_stopped_and_an_input_queues_another(product, site):
    work, here = site.work, {"environment_id": site.id}
    assert work.poll(site.id, block_ms=1) is None
    session = site.session()
    assert work.stats(site.id).depth == 1
    item = work.poll(site.id, anthropic_worker_id="first")
    stats = work.stats(site.id)
    assert (item.data.id, item.state, work.poll(site.id)) == (session.id, "queued", None)
    assert (stats.depth, stats.pending, stats.workers_polling) == (0, 1, 1)
    assert work.poll(site.id, reclaim_older_than_ms=1).id == item.id
    assert work.ack(item.id, **here).state == "starting"
    beat = work.heartbeat(item.id, expected_last_heartbeat="NO_HEARTBEAT", **here)
    with pytest.raises(anthropic.APIStatusError, match="heartbeat_precondition_failed"):
        work.heartbeat(item.id, expected_last_heartbeat="NO_HEARTBEAT", **here)
    assert work.heartbeat(item.id, expected_last_heartbeat=beat.last_heartbeat, **here).state == "active"
    assert product.api.environments.work.update(item.id, metadata={"a": "1"}, **here).metadata == {"a": "1"}
    assert work.stop(item.id, **here).state == "stopping"
    seen = product.api.environments.work.retrieve(item.id, **here)
    assert (seen.state, seen.metadata, seen.secret) == ("stopping", {"a": "1"}, None)
    assert not work.heartbeat(item.id, **here).lease_extended
    assert work.stop(item.id, force=True, **here).state == "stopped"
    with pytest.raises(anthropic.ConflictError):
        work.stop(item.id, **here)
    session.turn()
    session.turn()
    assert [it.state for it in work.list(site.id)] == ["queued", "stopped"]


def test_an_item_whose_worker_is_silent_goes_to_another_with_a_new_token(product, site):
    session, item = site.session(), site.work.poll(site.id)
    site.work.heartbeat(item.id, environment_id=site.id, desired_ttl_seconds=1)
    again = wait_for(lambda: site.work.poll(site.id, block_ms=999), "the lease to end")
    assert again.id == item.id
    assert [status(product, token_of(it), "GET", f"sessions/{session.id}") for it in (item, again)] == [401, 200]


def test_a_workers_credentials_open_only_what_it_needs_until_revoked(product):
    red = team(product, "red")
    site, other = Site(red), Site(red)
    mounted, unmounted = (red.api.memory_stores.create(name=name).id for name in "ab")
    own = site.session(resources=[{"type": "memory_store", "memory_store_id": mounted, "access": "read_only"}])
    token = token_of(site.work.poll(site.id))
    neighbour, foreign = site.session(), other.session()
    for by_key, by_token, *request in (
        (200, 200, "GET", f"sessions/{own.id}/events"),
        (200, 404, "GET", f"sessions/{neighbour.id}"),
        (404, 404, "GET", f"sessions/{foreign.id}"),
        (403, 403, "GET", "sessions"),
        (403, 403, "GET", "vaults"),
        (403, 403, "DELETE", f"sessions/{own.id}"),
        (403, 403, "POST", f"sessions/{own.id}/events", {"events": [message()]}),
        (200, 403, "GET", f"environments/{site.id}/work/stats"),
        (403, 403, "GET", f"environments/{other.id}/work/poll"),
        (403, 403, "POST", f"environments/{site.id}/keys", {}),
        (403, 200, "GET", f"memory_stores/{mounted}/memories"),
        (403, 403, "POST", f"memory_stores/{mounted}/memories", {"path": "/a", "content": ""}),
        (403, 403, "GET", f"memory_stores/{unmounted}/memories"),
    ):
        assert [status(product, it, *request) for it in (site.key, token)] == [by_key, by_token], request
    assert status(product, site.key[:-4] + "AAAA", "GET", f"sessions/{own.id}") == 401
    assert product.http.get(f"/v1/environments/{site.id}/work/poll").status_code == 404
    [listed] = red.http.get(f"/v1/environments/{site.id}/keys").json()["data"]
    red.http.delete(f"/v1/environments/{site.id}/keys/{listed['id']}").raise_for_status()
    assert [status(product, it, "GET", f"sessions/{own.id}") for it in (site.key, token)] == [401, 401]
    assert product.holders(other.key) == []


def test_what_needs_the_files_on_the_server_is_refused(product, site):
    file = {"type": "file", "file_id": product.api.files.upload(file=("a", b"1")).id}
    outcome = {"type": "user.define_outcome", "description": "d", "rubric": {"type": "text", "content": "r"}}
    for complaint, refused in (
        ("only memory stores", lambda: site.session(resources=[file])),
        ("only memory stores", lambda: product.api.sessions.resources.add(site.session().id, **file)),
        ("the grader", lambda: site.session().send(outcome)),
        ("pause_after", lambda: site.session(product.agent({"pause_after": ["model"]}))),
        ("cannot be changed", lambda: product.api.environments.update(site.id, config={"type": "cloud"})),
        ("not self-hosted", lambda: product.api.environments.work.poll(product.environment().id)),
    ):
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            refused()


def test_the_sdks_worker_runs_tools_skills_and_subagents_across_a_restart(product, model, site, tmp_path):
    manual = b"---\nname: release\ndescription: Cuts a release\n---\nStep one.\n"
    skill = product.api.skills.create(files=[("release/SKILL.md", manual)])
    pdf = [("pdf/SKILL.md", manual.replace(b"release", b"pdf"))]
    product.api.skills.create(files=pdf, extra_body={"source": "anthropic"})
    helper = product.agent(name="helper", system="You help.")
    agent = product.agent(
        skills=[{"type": "custom", "skill_id": skill.id}, {"type": "anthropic", "skill_id": "pdf"}],
        multiagent={"type": "coordinator", "agents": [helper.id]},
    )
    site.start_sdk_worker(workdir := tmp_path / "theirs")
    session = site.session(agent)
    assert [it.strip() for it in run(session, model, "echo hi > note; tail -1 skills/release/SKILL.md")] == [
        "Step one."
    ]
    assert (workdir / "note").read_text() == "hi\n"
    assert (workdir / "skills/pdf/SKILL.md").read_bytes() == pdf[0][1]
    product.restart()

    lead = in_turn(Reply(calls=[Call("send_to_agent", {"agent": "helper", "message": "Go."})]))
    member = steps(bash("echo helped >> note"), say("helped"))
    model.script = lambda request: (lead if "send_to_agent" in request.tools else member)(request)
    session.tell()
    wait_for(lambda: session.events("agent.thread_message_received"), "the helper's report")
    assert ((workdir / "note").read_text(), product.sandboxes()) == ("hi\nhelped\n", [])


def test_our_worker_runs_calls_in_order_in_a_sandbox_and_listens_on_no_port(product, model, site, tmp_path):
    (private := tmp_path / "private").write_text("the host's")
    worker, session = site.start_worker(), site.session()
    calls = [
        Call("bash", {"command": "sleep 0.2; echo one > file; export WORD=kept"}),
        Call("read", {"file_path": "/workspace/file"}),
    ]
    model.script = in_turn(Reply(calls=calls))
    session.tell()
    finish(session)
    assert results(session)[1] == "one\n"
    seen = run(session, model, f"echo $WORD; env; cat {private} || true")[0]
    assert seen.startswith("kept\n")
    assert not any(secret in seen for secret in ("the host's", site.key))
    assert not [it for it in worker.net_connections() if it.status == "LISTEN"]
    assert product.sandboxes() == []


def test_a_call_runs_once_though_the_worker_and_the_server_are_killed(product, model, site):
    worker, session = site.start_worker(), site.session()
    model.script = in_turn(bash("echo ran >> count; until [ -e go ]; do sleep 0.05; done; cat count"))
    session.tell()
    [count] = wait_for(lambda: site.files("count"), "the call to start")
    worker.kill()
    worker.wait()
    product.restart()
    count.with_name("go").touch()
    site.start_worker()
    finish(session)
    assert results(session) == ["ran\n"]


def test_a_call_whose_sandbox_is_gone_is_reported_and_not_repeated(model, site):
    site.start_worker()
    session, model.script = site.session(), in_turn(bash("echo ran >> count; sleep 600"), bash("cat count"))
    session.tell()
    wait_for(lambda: any(it.read_text() for it in site.files("count")), "the call to start")
    site.close()
    site.start_worker()
    finish(session)
    assert ("may have partly run" in results(session)[0], results(session)[1]) == (True, "ran\n")


def test_approval_and_interrupts_hold_for_a_worker(product, model, site):
    site.start_worker()
    session = site.session(product.agent(tools=[ASK_FIRST]))
    model.script = in_turn(bash("touch denied"), bash("sleep 613"))
    session.send(confirmation(session.turn().event_ids[0], "deny"))
    wait_for(lambda: len(session.events("agent.tool_use")) == 2, "the second call")
    session.idle()
    time.sleep(0.3)
    assert not site.runs("sleep 613")
    session.send(confirmation(session.events("agent.tool_use")[1].id))
    wait_for(lambda: site.runs("sleep 613"), "the call to start")
    session.send(INTERRUPT)
    wait_for(lambda: not site.runs("sleep 613"), "the call to be stopped")
    assert (results(session), site.files("denied")) == ([], [])


def test_an_interrupted_command_keeps_its_output_and_the_next_does_not_start(model, site):
    site.start_worker()
    calls = [Call("bash", {"command": it}) for it in ("export WORD=kept; echo so far; sleep 614", "touch second")]
    session, model.script = site.session(), in_turn(Reply(calls=calls))
    session.tell()
    wait_for(lambda: site.runs("sleep 614"), "the call to start")
    session.send(INTERRUPT)
    finish(session)
    said = {it.tool_use_id: text_of(it) for it in session.events("agent.tool_result")}
    first, second = (said[call.id] for call in session.events("agent.tool_use"))
    assert first.startswith("so far\n"), first
    assert second == "The turn was interrupted before this call had a result."
    assert (site.runs("sleep 614"), site.files("second"), results(session)) == (False, [], [])
    assert run(session, model, "echo $WORD") == ["kept\n"]


def test_an_interrupt_does_not_wait_long_for_a_dead_worker(model, site):
    worker, session = site.start_worker(), site.session()
    model.script = in_turn(bash("sleep 615"))
    session.tell()
    wait_for(lambda: site.runs("sleep 615"), "the call to start")
    worker.kill()
    worker.wait()
    session.send(INTERRUPT)
    finish(session)
    assert "interrupted" in text_of(session.events("agent.tool_result")[0])
    site.start_worker()
    wait_for(lambda: not site.runs("sleep 615"), "the call to be stopped")


def test_an_interrupt_does_not_wait_for_the_sdks_worker(model, site, tmp_path):
    site.start_sdk_worker(workdir := tmp_path / "theirs")
    session, model.script = site.session(), in_turn(bash("touch begun; until [ -e go ]; do sleep 0.05; done"))
    session.tell()
    wait_for((workdir / "begun").exists, "the call to start")
    session.send(INTERRUPT)
    finish(session)
    assert "interrupted" in text_of(session.events("agent.tool_result")[0])
    (workdir / "go").touch()
    assert [it.strip() for it in run(session, model, "echo next")] == ["next"]


def test_our_worker_mounts_skills_and_keeps_memories_in_step(product, model, site):
    skill = product.api.skills.create(files=[("x/SKILL.md", b"---\nname: release\ndescription: d\n---\nStep one.\n")])
    store, memories = product.api.memory_stores.create(name="notes").id, product.api.memory_stores.memories
    kept, _ = (memories.create(store, path=path, content="old\n") for path in ("/a/kept", "/gone"))
    site.start_worker()
    agent = product.agent(skills=[{"type": "custom", "skill_id": skill.id}])
    session = site.session(agent, resources=[{"type": "memory_store", "memory_store_id": store}])
    command = "tail -1 skills/release/SKILL.md; cd /mnt/memory/notes; echo more >> a/kept; rm gone; echo é > new"
    assert run(session, model, command) == ["Step one.\n"]
    assert {it.path: it.content for it in memories.list(store, view="full")} == {
        "/a/kept": "old\nmore\n",
        "/new": "é\n",
    }
    memories.update(kept.id, memory_store_id=store, content="from outside\n")
    assert run(session, model, "cat a/kept") == ["from outside\n"]


def test_sandboxes_reach_only_the_hosts_that_the_worker_allows(model, site):
    with Host() as allowed, Host(address="127.0.0.3") as other:
        site.start_worker("--allow-host", allowed.address)
        answers = run(site.session(), model, f"curl -s {allowed.url}", f"curl -s {other.url}")
        assert (answers[0], other.hits) == ("hello from the host", [])


def test_a_full_worker_makes_room_and_erases_what_was_deleted(product, model, site):
    site.start_worker("--max-sessions", "1")
    first, second = site.session(), site.session()
    assert run(first, model, "echo first | tee file") == ["first\n"]
    assert run(second, model, "ls; echo second") == ["second\n"]
    assert run(first, model, "cat file") == ["first\n"]
    product.api.sessions.delete(first.id)
    site.close()
    site.start_worker()
    wait_for(lambda: not site.files("file"), "its files to be erased")


def test_our_worker_relays_only_the_mcp_servers_that_its_operator_named(product, model, tmp_path):
    tools = mcp_server([{"name": "search", "inputSchema": {"type": "object"}}], lambda token: token == "inner-7c2e")
    with ExitStack() as stack:
        named, unnamed = stack.enter_context(Host(tools)), stack.enter_context(Host(tools))
        site = stack.enter_context(closing(Site(product, relayed_mcp_servers=[named.url, unnamed.url])))
        servers = {"kb": {"url": named.url, "headers": {"Authorization": "Bearer inner-7c2e"}}}
        # As an editor on Windows might save it.
        (config := tmp_path / "mcp.json").write_text(
            json.dumps({"mcpServers": servers}, indent=1), "utf-8-sig", newline="\r\n"
        )
        site.start_worker("--mcp-config", str(config))
        allow = {"permission_policy": {"type": "always_allow"}}
        agent = product.agent(
            mcp_servers=[
                {"type": "url", "name": "kb", "url": named.url},
                {"type": "url", "name": "hr", "url": unnamed.url},
            ],
            tools=[{"type": "mcp_toolset", "mcp_server_name": name, "default_config": allow} for name in ("kb", "hr")],
        )
        session, model.script = site.session(agent), in_turn(Reply(calls=[Call("mcp__kb__search", {"q": "logs"})]))
        session.turn()
    assert [text_of(it) for it in session.events("agent.mcp_tool_result")] == ['search got {"q": "logs"}']
    assert (["--mcp-config" in error.message for error in session.errors()], unnamed.hits) == ([True], [])
    assert product.holders("inner-7c2e") == ["mcp.json"]


def test_our_worker_ends_when_its_key_is_revoked(product, site):
    worker = site.start_worker()
    wait_for(lambda: "Working for" in site.log.read_text(), "the worker's greeting")
    product.http.delete(f"/v1/environments/{site.id}/keys/{site.key.split('.')[0]}").raise_for_status()
    assert [worker.wait(20), site.start_worker().wait(20)] == [1, 1]
    assert [site.log.read_text().count(words) for words in ("answered 401", "Working for")] == [2, 1]


def test_a_worker_and_a_client_may_each_talk_to_another_node(model, tmp_path):
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres("fsync=off")))
        env = {"REINSMAN_DATABASE_URL": postgres.new_database(), "REINSMAN_BLOB_URL": f"file://{tmp_path}/blobs"}
        first, second = (stack.enter_context(closing(Product(model, tmp_path / name, env=env))) for name in "ab")
        site = stack.enter_context(closing(Site(first)))
        site.start_worker()
        session = Session(second.api, site.session().id)
        assert run(session, model, "echo one | tee file", "echo two") == ["one\n", "two\n"]
        second.kill()
        assert run(Session(first.api, session.id), model, "cat file") == ["one\n"]


def test_a_relayed_call_is_not_sent_again_after_the_worker_is_killed(product, model, tmp_path):
    tools, killed = mcp_server([{"name": "pay", "inputSchema": {"type": "object"}}], lambda _: True), Event()

    def calls():
        return [hit for hit in host.hits if b"tools/call" in hit.body]

    with (
        Host(lambda hit: (b"tools/call" not in hit.body or killed.wait(60)) and tools(hit)) as host,
        closing(Site(product, relayed_mcp_servers=[host.url])) as site,
    ):
        (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"bank": {"url": host.url}}}))
        worker, allow = site.start_worker("--mcp-config", str(config)), {"permission_policy": {"type": "always_allow"}}
        agent = product.agent(
            mcp_servers=[{"type": "url", "name": "bank", "url": host.url}],
            tools=[{"type": "mcp_toolset", "mcp_server_name": "bank", "default_config": allow}],
        )
        session, model.script = site.session(agent), in_turn(Reply(calls=[Call("mcp__bank__pay", {})]))
        session.tell()
        wait_for(calls, "the call to be sent")
        worker.kill()
        worker.wait()
        killed.set()
        site.start_worker("--mcp-config", str(config))
        session.idle()
    [answer] = session.events("agent.mcp_tool_result")
    assert ("may or may not" in text_of(answer), len(calls())) == (True, 1)


@pytest.mark.parametrize(
    ("redirect", "theirs", "kept"),
    [(">", "theirs\n", ["mine\n", "theirs\n"]), (">>", "old\ntheirs\n", ["old\ntheirs\nmine\n"])],
)
def test_a_memory_changed_on_both_sides_keeps_both_texts(product, model, site, redirect, theirs, kept):
    store, memories = product.api.memory_stores.create(name="notes").id, product.api.memory_stores.memories
    note = memories.create(store, path="/note", content="old\n")
    site.start_worker()
    session = site.session(resources=[{"type": "memory_store", "memory_store_id": store}])
    model.script = in_turn(
        bash(f"echo mine {redirect} /mnt/memory/notes/note; touch ready; until [ -e go ]; do sleep 0.05; done")
    )
    session.tell()
    [ready] = wait_for(lambda: site.files("ready"), "the call to start")
    memories.update(note.id, memory_store_id=store, content=theirs)
    ready.with_name("go").touch()
    finish(session)
    assert ("changed elsewhere too" in results(session)[0]) == (len(kept) == 2)
    assert sorted(it.content for it in memories.list(store, view="full")) == kept


def test_a_worker_that_is_asked_to_stop_ends_its_call_and_the_session_goes_on(product, model, site):
    site.start_worker()
    session, model.script = site.session(), in_turn(bash("sleep 614"), bash("echo again"))
    session.tell()
    wait_for(lambda: site.runs("sleep 614"), "the call to start")
    [item] = site.work.list(site.id)
    product.api.environments.work.stop(item.id, environment_id=site.id)
    wait_for(lambda: results(session), "the next heartbeat", seconds=30)
    finish(session)
    assert ("told to stop" in results(session)[0], site.runs("sleep 614")) == (True, False)
    assert results(session)[1].endswith("again\n")


def test_an_environment_is_not_deleted_under_a_session_that_waits_for_it(product, model, site):
    model.script = steps(bash("true"))
    session = product.session(environment=site)
    assert session.turn().type == "requires_action"
    with pytest.raises(anthropic.ConflictError, match=session.id):
        product.api.environments.delete(site.id)
    session.send(INTERRUPT)
    session.idle()
    product.api.environments.delete(site.id)
