"""Keys, workspaces and their limits."""

import json
import time
from copy import copy

import anthropic
import httpx2
import pytest

from rig import INTERRUPT, bash, say, steps, wait_for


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


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("keys create ci --workspace Red", "a-z"),
        ("keys revoke apikey_" + "0" * 32, "there is no key"),
        ("workspaces set red", "--disk"),
        ("workspaces set red --disk 0", "from 1"),
        ("workspaces set red --retention 30", "30d"),
    ],
)
def test_bad_usage_names_the_cause(shared, args, named):
    done = shared.command(*args.split())
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr
