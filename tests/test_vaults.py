"""Vaults and credentials as resources, and the MCP servers that they open."""

import anthropic
import pytest

from rig import Call, Reply, confirmation, say
from rig.services import Host, as_json, mcp_server

TOKEN = "real-secret-4be07c19d2"
SEARCH = {"name": "search", "description": "Search", "inputSchema": {"type": "object"}}


def bearer(url, token=TOKEN):
    return {"type": "static_bearer", "token": token, "mcp_server_url": url}


def test_a_vault_is_made_changed_listed_archived_and_deleted(product):
    vaults = product.api.vaults
    ids = [vaults.create(display_name=f"vault {n}", metadata={"n": str(n)}).id for n in range(3)]
    assert vaults.update(ids[0], display_name="first", metadata={"n": None}) == vaults.retrieve(ids[0])
    assert [vault.id for vault in vaults.list(limit=2)] == ids[::-1]
    assert vaults.archive(ids[0]).archived_at
    assert vaults.delete(ids[1]).id == ids[1]
    assert [vault.id for vault in vaults.list()] == [ids[2]]
    assert len(list(vaults.list(include_archived=True))) == 2
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        product.session(vault_ids=[ids[0]])
    with pytest.raises(anthropic.NotFoundError):
        product.session(vault_ids=[ids[1]])
    assert product.session(vault_ids=[ids[2]]).retrieve().vault_ids == [ids[2]]


def test_a_credential_is_write_only_and_holds_its_url_until_archived(shared):
    vault, credentials = shared.api.vaults.create(display_name="vault").id, shared.api.vaults.credentials
    first = credentials.create(vault, auth=bearer("https://example.com/mcp"), display_name="docs", metadata={"a": "1"})
    assert TOKEN not in shared.http.get(f"/v1/vaults/{vault}/credentials").text
    with pytest.raises(anthropic.ConflictError):
        credentials.create(vault, auth=bearer("https://EXAMPLE.com/mcp/"))
    renamed = credentials.update(first.id, vault_id=vault, display_name="old", metadata={"a": None, "b": "2"})
    assert (first.metadata, renamed.metadata) == ({"a": "1"}, {"b": "2"})
    assert credentials.retrieve(first.id, vault_id=vault) == renamed
    assert credentials.archive(first.id, vault_id=vault).archived_at
    second = credentials.create(vault, auth=bearer("https://example.com/mcp"))
    assert [c.id for c in credentials.list(vault, limit=1, include_archived=True)] == [second.id, first.id]
    assert credentials.delete(second.id, vault_id=vault).id == second.id
    assert list(credentials.list(vault)) == []


@pytest.mark.parametrize(("granted", "status"), [(TOKEN, "valid"), (None, "invalid")])
def test_validation_refreshes_a_rejected_token(shared, granted, status):
    tools = mcp_server([SEARCH], lambda token: token == TOKEN)
    grant = as_json({"access_token": granted, "token_type": "Bearer"}) if granted else as_json({"error": "no"}, 400)
    with Host(lambda hit: grant if hit.path == "/token" else tools(hit)) as host:
        refresh = {
            "client_id": "c",
            "token_endpoint_auth": {"type": "none"},
            "refresh_token": "first",
            "token_endpoint": f"{host.url}/token",
        }
        auth = {"type": "mcp_oauth", "access_token": "stale", "mcp_server_url": f"{host.url}/mcp"}
        vault = shared.api.vaults.create(display_name="vault").id
        credential = shared.api.vaults.credentials.create(vault, auth=auth | {"refresh": refresh})
        found = shared.api.vaults.credentials.mcp_oauth_validate(credential.id, vault_id=vault)
    assert (found.status, TOKEN in found.model_dump_json()) == (status, False)


def test_a_new_token_endpoint_gets_only_the_secrets_that_come_with_it(shared):
    tools = mcp_server([SEARCH], lambda token: token == TOKEN)
    with Host(lambda hit: as_json({"access_token": TOKEN}) if hit.path == "/new" else tools(hit)) as host:
        vault = shared.api.vaults.create(display_name="vault").id
        auth = {"type": "mcp_oauth", "access_token": "stale", "mcp_server_url": f"{host.url}/mcp"}
        credential = shared.api.vaults.credentials.create(vault, auth=auth).id

        def update(**refresh):
            body = {"auth": {"type": "mcp_oauth", "refresh": refresh}}
            return shared.http.post(f"/v1/vaults/{vault}/credentials/{credential}", json=body)

        secret = {"type": "client_secret_post", "client_secret": "old-secret"}
        old = {"token_endpoint": f"{host.url}/old", "client_id": "a", "token_endpoint_auth": secret}
        update(**old, refresh_token="old-token").raise_for_status()
        new = {"token_endpoint": f"{host.url}/new", "client_id": "b", "token_endpoint_auth": {"type": "none"}}
        assert "refresh_token: is required" in update(**new).text
        assert "token_endpoint: is required" in update(client_id="b").text
        unproven = new | {"token_endpoint_auth": {"type": "client_secret_post"}, "refresh_token": "new-token"}
        assert "client_secret: must have" in update(**unproven).text
        update(**new, refresh_token="new-token").raise_for_status()
        assert shared.api.vaults.credentials.mcp_oauth_validate(credential, vault_id=vault).status == "valid"
    (sent,) = (hit.body for hit in host.hits if hit.path == "/new")
    assert sent == b"grant_type=refresh_token&refresh_token=new-token&client_id=b"


def searching(product, model, url, token):
    def script(request):
        named = [name for name in request.tools if "search" in name]
        return Reply(calls=[Call(named[0], {"q": "logs"})]) if named and not request.results else say("done")

    model.script = script
    vault = product.api.vaults.create(display_name="vault").id
    product.api.vaults.credentials.create(vault, auth=bearer(url, token))
    servers, tools = [{"type": "url", "name": "kb", "url": url}], [{"type": "mcp_toolset", "mcp_server_name": "kb"}]
    agent = product.agent(mcp_servers=servers, tools=tools)
    return product.session(agent, product.environment(["127.0.0.2"]), vault_ids=[vault])


@pytest.mark.parametrize("verdict", ["allow", "deny"])
def test_an_mcp_call_waits_for_approval_by_default(product, model, verdict):
    with Host(mcp_server([SEARCH], lambda token: token == TOKEN)) as host:
        session = searching(product, model, f"{host.url}/mcp", TOKEN)
        [call] = session.turn().event_ids
        assert not any(b"tools/call" in hit.body for hit in host.hits)
        session.send(confirmation(call, verdict))
        assert session.idle().type == "end_turn"
    assert sum(b"tools/call" in hit.body for hit in host.hits) == (verdict == "allow")
    assert [result.is_error for result in session.events("agent.mcp_tool_result")] == [verdict == "deny"]
    assert product.holders(TOKEN) == []


@pytest.mark.parametrize(
    ("status", "kind"), [(401, "mcp_authentication_failed_error"), (500, "mcp_connection_failed_error")]
)
def test_a_failing_mcp_server_is_reported_and_tried_again_next_run(product, model, status, kind):
    faults, tools = [status], mcp_server([SEARCH], lambda _: True)
    with Host(lambda hit: (faults[0], {}, b"") if faults else tools(hit)) as host:
        session = searching(product, model, f"{host.url}/mcp", TOKEN)
        assert session.turn().type == "end_turn"
        assert [(error.type, error.mcp_server_name) for error in session.errors()] == [(kind, "kb")]
        faults.clear()
        assert session.turn().type == "requires_action"


def test_the_audit_trail_shows_refusals_and_is_paged(product, model):
    with Host() as allowed, Host(address="127.0.0.3") as other:
        session = product.session(environment=product.environment([allowed.address]))
        session.run(model, f"curl -s {allowed.url} {other.url}")
    url = f"/v1/sessions/{session.id}/egress"
    first = product.http.get(url, params={"limit": 1}).json()
    second = product.http.get(url, params={"page": first["next_page"]}).json()
    seen = [(entry["host"], entry["allowed"]) for entry in first["data"] + second["data"]]
    assert (seen, second["next_page"], other.hits) == ([(allowed.address, True), (other.address, False)], None, [])
