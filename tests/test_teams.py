"""Keys, workspaces and their limits."""

import json
import socket
import time
from copy import copy

import anthropic
import httpx2
import pytest

from rig import INTERRUPT, Call, Reply, bash, say, steps, wait_for
from rig.services import Host, git_host, mcp_server
from test_cost import billed, never_ends


def team(product, workspace, *limits):
    """The server as a new key of that workspace sees it."""
    if limits:
        assert product.command("workspaces", "set", workspace, *limits).returncode == 0
    made, view = (
        json.loads(product.command("keys", "create", "ci", "--workspace", workspace, "--json").stdout),
        copy(product),
    )
    view.key, view.key_id, view.api = made["key"], made["id"], product.sdk.with_options(api_key=made["key"]).beta
    view.http = httpx2.Client(base_url=product.url, headers={"x-api-key": view.key}, verify=False)
    return view


def test_a_workspace_can_neither_see_nor_use_what_another_has(product, model):
    red, blue = team(product, "red"), team(product, "blue")
    agent, environment, vault = red.agent(), red.environment(), red.api.vaults.create(display_name="v")
    auth = {"type": "static_bearer", "mcp_server_url": "http://127.0.0.1:9/mcp", "token": "red-token"}
    credential = red.api.vaults.credentials.create(vault.id, auth=auth)
    file, memory = red.api.files.upload(file=("a", b"1")), red.api.memory_stores.create(name="m")
    session = red.session(agent, environment)
    session.run(model, "echo out > /mnt/session/outputs/report")
    [output] = red.api.files.list(scope_id=session.id)

    owned = {"agents": agent, "environments": environment, "vaults": vault, "files": output, "memory_stores": memory}
    for kind, it in {**owned, "sessions": session}.items():
        assert red.http.get(f"/v1/{kind}/{it.id}").status_code == 200
        for other in (blue, product):
            assert other.http.get(f"/v1/{kind}").json()["data"] == []
            assert other.http.get(f"/v1/{kind}/{it.id}").status_code == 404
            assert other.http.delete(f"/v1/{kind}/{it.id}").status_code in (404, 405)
    for part in ("events", "events/stream", "log", "egress", "threads", "resources", "tree", "diff", "export"):
        assert blue.http.get(f"/v1/sessions/{session.id}/{part}").status_code == 404
    moment = {"event_id": session.events()[-1].id}
    for verb in ("fork", "rewind"):
        assert blue.http.post(f"/v1/sessions/{session.id}/{verb}", json=moment).status_code == 404
    fork = red.http.post(f"/v1/sessions/{session.id}/fork", json=moment).json()["id"]
    assert [it.http.get(f"/v1/sessions/{fork}").status_code for it in (red, blue, product)] == [200, 404, 404]
    assert [len(it.http.get("/v1/files").json()["data"]) for it in (red, product)] == [3, 0]
    assert blue.http.post(f"/v1/vaults/{vault.id}/credentials/{credential.id}/mcp_oauth_validate").status_code == 404
    for borrowed in (
        {"agent": agent},
        {"environment": environment},
        {"vault_ids": [vault.id]},
        {"resources": [{"type": "file", "file_id": file.id}]},
        {"resources": [{"type": "memory_store", "memory_store_id": memory.id}]},
    ):
        with pytest.raises((anthropic.NotFoundError, anthropic.BadRequestError)):
            blue.session(**borrowed)
    assert [it.http.get("/metrics").status_code for it in (red, product)] == [403, 200]
    assert team(product, "red").api.sessions.retrieve(session.id).id == session.id


def test_names_and_idempotency_keys_are_a_workspaces_own(product):
    request = {"json": {"name": "same"}, "headers": {"idempotency-key": "same"}}
    assert len({team(product, name).http.post("/v1/environments", **request).json()["id"] for name in "ab"}) == 2


def test_a_memory_names_the_key_that_wrote_it(product):
    red = team(product, "red")
    stores = red.api.memory_stores
    store = stores.create(name="m")
    stores.memories.create(store.id, path="/a", content="a")
    assert [it.created_by.api_key_id for it in stores.memory_versions.list(store.id)] == [red.key_id]


def test_a_revoked_key_loses_its_streams_and_was_never_stored(product):
    lost, kept = team(product, "red"), team(product, "red")
    session = lost.session()
    with lost.api.sessions.events.stream(session.id) as stream:
        assert product.command("keys", "revoke", lost.key_id).returncode == 0
        assert list(stream) == []
    assert [it.http.get("/v1/agents").status_code for it in (lost, kept)] == [401, 200]
    listed = [json.loads(line) for line in product.command("keys", "list", "--json").stdout.splitlines()]
    assert [(it["id"], bool(it["revoked_at"])) for it in listed] == [(lost.key_id, True), (kept.key_id, False)]
    assert product.holders(kept.key) == []


def test_requests_past_the_rate_are_refused_until_the_limit_is_lifted(product):
    red = team(product, "red", "--requests-per-second", "2")
    refusal = wait_for(lambda: (it := red.http.get("/v1/agents")).status_code == 429 and it, "a refusal", every=0)
    assert (refusal.headers["retry-after"], "2 requests a second" in refusal.text) == ("1", True)
    assert {product.http.get("/v1/agents").status_code for _ in range(20)} == {200}
    assert product.command("workspaces", "set", "red", "--requests-per-second", "none").stdout.count("none") == 4
    wait_for(lambda: {red.http.get("/v1/agents").status_code for _ in range(20)} == {200}, "the limit to go")


def test_a_turn_past_the_running_sessions_is_refused(product, model):
    red, model.script = team(product, "red", "--running-sessions", "1"), steps(say("slow", delay=600))
    first, second = red.session(), red.session()
    first.tell()
    with pytest.raises(anthropic.RateLimitError, match="limit of 1 running sessions"):
        second.tell()
    product.session().tell()
    first.send(INTERRUPT)
    first.idle()
    second.tell()


def test_a_full_workspace_takes_nothing_more_until_room_is_made(product, model):
    red = team(product, "red", "--disk", "2")
    with pytest.raises(anthropic.PermissionDeniedError, match="of its 2 MiB"):
        red.api.files.upload(file=("big", bytes(3 << 20)))
    assert product.blobs() == []
    session, model.script = red.session(), steps(bash("head -c 3M /dev/urandom > big"))
    session.turn()
    wait_for(lambda: red.http.post("/v1/vaults", json={"display_name": "v"}).status_code == 403, "a refusal")
    with pytest.raises(anthropic.PermissionDeniedError, match="disk_limit"):
        session.tell()
    session.send(INTERRUPT)
    red.api.sessions.delete(session.id)
    red.api.files.upload(file=("small", bytes(1 << 20)))


def test_only_quiet_sessions_of_that_workspace_pass_their_retention(product, model):
    red = team(product, "red", "--retention", "1s")
    quiet, running, other = red.session(), red.session(), product.session()
    quiet.run(model, "touch note")
    model.script = steps(say("slow", delay=600))
    running.tell()
    time.sleep(1.1)
    product.restart()
    wait_for(lambda: not (product.data / "sandboxes" / quiet.id).exists(), "the deletion")
    assert [[it.id for it in view.api.sessions.list()] for view in (red, product)] == [[running.id], [other.id]]


def grant(product, *flags):
    done = product.command("workspaces", "set", "red", *flags, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_private_host_is_reached_only_while_the_operator_grants_its_network(product, model):
    red = team(product, "red")
    with Host() as host, Host(address="127.0.0.3") as other:
        session = red.session(environment=red.environment([host.address, other.address]))
        fetch = f"curl -sS {host.url} {other.url}"
        assert session.run(model, fetch).count("workspaces set red --private-networks") == 2
        grant(product, "--private-networks", "10.0.0.0/8,127.0.0.2")
        assert "hello from the host" in session.run(model, fetch)
        grant(product, "--private-networks", "none")
        assert "hello from the host" not in session.run(model, fetch)
    assert (len(host.hits), other.hits) == (1, [])


def test_a_connection_ends_with_the_grant_that_allowed_it(product, model):
    red = team(product, "red", "--private-networks", "127.0.0.2")
    with socket.create_server(("127.0.0.2", 0)) as listener:
        model.script = steps(bash(f"curl -sS http://127.0.0.2:{listener.getsockname()[1]}"))
        session = red.session(environment=red.environment(["127.0.0.2"]))
        session.tell()
        with listener.accept()[0]:
            grant(product, "--private-networks", "none")
            session.idle()


@pytest.mark.parametrize("networks", ["none", "127.0.0.0/8"])
def test_the_grant_binds_every_other_way_to_name_a_host(product, model, tmp_path_factory, networks):
    red = team(product, "red", "--private-networks", networks)
    tools = mcp_server([{"name": "look", "inputSchema": {"type": "object"}}], lambda _: True)
    git = git_host(tmp_path_factory.mktemp("git"), "git-token")
    with Host(tools) as mcp, Host(tools) as checked, Host(git) as forge, Host() as page, Host() as receiver:
        hook = {"url": receiver.url, "enabled_events": ["agent.created"], "allow_private_address": True}
        hook = red.http.post("/v1/webhooks", json=hook).json()["id"]
        vault = red.api.vaults.create(display_name="v").id
        auth = {"type": "mcp_oauth", "mcp_server_url": checked.url, "access_token": "token"}
        credential = red.api.vaults.credentials.create(vault, auth=auth).id
        red.api.vaults.credentials.mcp_oauth_validate(credential, vault_id=vault)
        toolsets = [{"type": "agent_toolset_20260401"}, {"type": "mcp_toolset", "mcp_server_name": "kb"}]
        agent = red.agent(mcp_servers=[{"type": "url", "name": "kb", "url": mcp.url}], tools=toolsets)
        repository = {"type": "github_repository", "url": f"{forge.url}/team/repo.git"}
        model.script = steps(Reply(calls=[Call("web_fetch", {"url": page.url})]), bash("true"))
        red.session(agent, red.environment([mcp.address], mcp=True), resources=[repository]).turn()
        wait_for(lambda: receiver.hits or red.http.get(f"/v1/webhooks/{hook}").json()["disabled_reason"], "the hook")
    assert [bool(it.hits) for it in (mcp, checked, forge, page, receiver)] == [networks != "none"] * 5


def test_a_local_model_needs_a_grant_also_in_a_session_that_exists(product, model):
    red = team(product, "red")
    with pytest.raises(anthropic.PermissionDeniedError, match="--local-models"):
        red.agent(harness={"fallback_models": ["local//absent/model.gguf"]})
    grant(product, "--local-models", "yes")
    session = red.session(red.agent(model="local//absent/model.gguf"))
    grant(product, "--local-models", "no")
    session.turn()
    assert ["--local-models" in error.message for error in session.errors()] == [True]


def test_a_model_without_a_price_cannot_go_round_the_limit_on_spend(product):
    red = team(product, "red")
    with pytest.raises(anthropic.PermissionDeniedError, match="no price is known"):
        red.agent(model="claude-unlisted-9")
    assert grant(product, "--disk", "9")["grants"]["monthly_spend"] == {"amount": "10000", "currency": "USD"}
    grant(product, "--monthly-spend", "none")
    red.agent(model="claude-unlisted-9")


def test_the_monthly_spend_counts_a_request_once(product, model):
    model.script = lambda _: say("done", frames=billed)
    team(product, "red").session().turn()
    product.restart()
    assert grant(product, "--disk", "none")["spent_this_month"]["amount"] == "30"


def test_the_monthly_spend_counts_a_request_that_a_kill_cuts_short(product, model):
    replies = [never_ends()]
    model.script = lambda _: replies.pop() if replies else say("done")
    session = team(product, "red").session()
    session.tell()

    def cents():
        return grant(product, "--disk", "none")["spent_this_month"]["amount"]

    wait_for(lambda: cents() == "30", "the count")
    product.kill()
    assert cents() == "30"


def test_the_monthly_spend_stops_running_sessions_and_outlasts_them(product, model):
    red = team(product, "red", "--monthly-spend", "0.05")
    model.script = lambda _: Reply("word " * 1000, [Call("bash", {"command": "true"})])
    sessions = [red.session() for _ in range(4)]
    for session in sessions:
        session.tell()
    for session in sessions:
        session.idle()
        assert [error.type for error in session.errors()] == ["billing_error"]
        red.api.sessions.delete(session.id)
    assert 5 <= int(grant(product, "--disk", "none")["spent_this_month"]["amount"]) <= 8

    product.restart()
    paid, late, model.script = len(model.requests), red.session(), steps(say("done"))
    late.turn()
    assert (len(model.requests), "--monthly-spend" in late.errors()[0].message) == (paid, True)
    grant(product, "--monthly-spend", "1")
    late.turn()
    assert late.answer() == "done"


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("keys create ci --workspace Red", "a-z"),
        ("keys revoke apikey_" + "0" * 32, "there is no key"),
        ("workspaces set red", "--disk"),
        ("workspaces set red --disk 0", "from 1"),
        ("workspaces set red --retention 30", "30d"),
        ("workspaces set red --monthly-spend 0.001", "cents"),
        ("workspaces set red --private-networks db.internal", "10.1.0.0/16"),
        ("workspaces set default --monthly-spend 5", "the operator's"),
    ],
)
def test_bad_usage_names_the_cause(shared, args, named):
    done = shared.command(*args.split())
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr
