"""Webhooks: what is sent, how it is signed, and what happens when it is not taken."""

import time
from email.utils import formatdate

import pytest
from standardwebhooks import WebhookVerificationError

from rig import WEATHER, Call, Reply, in_turn, result, wait_for
from rig.services import Host
from rig.webhooks import Receiver
from test_teams import team


@pytest.fixture
def host():
    with Host() as host:
        yield host


def test_a_sessions_life_is_told_in_signed_events(product, model, host):
    told = ["created", *["status_run_started", "status_idled"] * 2, "requires_action", "updated", "archived", "deleted"]
    receiver = Receiver(product, host, *{f"session.{it}" for it in told})
    model.script = in_turn(Reply(calls=[Call("weather", {})]))
    session = product.session(product.agent(tools=[WEATHER]))
    session.send(result(session.turn("a private question").event_ids[0]))
    session.idle()
    product.api.sessions.update(session.id, title="new")
    product.api.sessions.archive(session.id)
    product.api.sessions.archive(session.id)
    product.api.sessions.delete(session.id)

    events = receiver.events(len(told))
    assert sorted(event.data.type for event in events) == sorted(f"session.{it}" for it in told)
    assert {(event.data.id, event.data.workspace_id) for event in events} == {(session.id, "default")}
    assert [hit.headers["webhook-id"] for hit in host.hits] == [event.id for event in events]
    assert not any(b"private" in hit.body for hit in host.hits)


def test_changes_to_resources_are_told(product, host):
    happenings = {
        "agent": "created updated archived",
        "environment": "created updated archived deleted",
        "memory_store": "created archived deleted",
        "vault": "created archived deleted",
        "vault_credential": "created archived deleted",
    }
    kinds = sorted(f"{resource}.{it}" for resource, words in happenings.items() for it in words.split())
    receiver, api = Receiver(product, host, *kinds), product.api
    agent, environment, store = product.agent(), product.environment(), api.memory_stores.create(name="m")
    api.agents.archive(api.agents.update(agent.id, system="new").id)
    api.environments.update(environment.id, description="new")
    vault = api.vaults.create(display_name="v")
    auth = {"type": "static_bearer", "mcp_server_url": host.url, "token": "token"}
    credential = api.vaults.credentials.create(vault.id, auth=auth)
    api.vaults.credentials.archive(credential.id, vault_id=vault.id)
    api.vaults.credentials.delete(credential.id, vault_id=vault.id)
    for routes, it in ((api.environments, environment), (api.memory_stores, store), (api.vaults, vault)):
        routes.archive(it.id)
        routes.archive(it.id)
        routes.delete(it.id)

    events = receiver.events(len(kinds))
    assert sorted(event.data.type for event in events) == kinds
    assert {event.data.vault_id for event in events if event.data.id == credential.id} == {vault.id}


def test_a_refused_refresh_is_told(product, host):
    receiver, vault = (
        Receiver(product, host, "vault_credential.refresh_failed"),
        product.api.vaults.create(display_name="v"),
    )
    with Host(lambda _: (401, {}, b"")) as server:
        refresh = {
            "token_endpoint": f"{server.url}/token",
            "client_id": "client",
            "refresh_token": "spent",
            "token_endpoint_auth": {"type": "none"},
        }
        auth = {"type": "mcp_oauth", "mcp_server_url": f"{server.url}/mcp", "access_token": "old", "refresh": refresh}
        credential = product.api.vaults.credentials.create(vault.id, auth=auth)
        product.api.vaults.credentials.mcp_oauth_validate(credential.id, vault_id=vault.id)
    assert [event.data.id for event in receiver.events(1)] == [credential.id]


def test_a_failed_delivery_is_repeated_after_a_crash_under_the_same_id(product):
    answers = [500]
    with Host(lambda _: (answers.pop() if answers else 204, {}, b"")) as host:
        receiver, agent = Receiver(product, host, "agent.created"), product.agent()
        wait_for(lambda: receiver.endpoint()["failing_since"], "the failure to be noted")
        other = product.agent()
        product.restart()
        wait_for(lambda: sum(agent.id.encode() in hit.body for hit in host.hits) == 2, "the second attempt")
        wait_for(lambda: any(other.id.encode() in hit.body for hit in host.hits), "the other event", seconds=30)
        assert len({event.id for event in receiver.events(3) if event.data.id == agent.id}) == 1
        wait_for(lambda: not receiver.endpoint()["failing_since"], "the endpoint to count as well")


def test_the_secret_is_shown_once_kept_sealed_and_can_be_replaced(product, host):
    receiver = Receiver(product, host, "agent.created")
    assert product.http.get("/v1/webhooks").json()["data"] == [receiver.endpoint()]
    assert "signing_secret" not in receiver.endpoint()
    renewed = product.http.post(f"{receiver.path}/regenerate_signing_secret", headers={"idempotency-key": "k"}).json()
    product.agent()
    with pytest.raises(WebhookVerificationError):
        receiver.events(1)
    receiver.secret = renewed["signing_secret"]
    assert len(receiver.events(1)) == 1
    assert product.holders(receiver.secret.removeprefix("whsec_")) == []


def test_a_redirect_disables_the_endpoint_until_it_is_enabled(product, host):
    with Host(lambda _: (307, {"location": host.url}, b"")) as mover:
        receiver = Receiver(product, mover, "agent.created")
        product.agent()
        assert "redirects" in wait_for(lambda: receiver.endpoint()["disabled_reason"], "it to be disabled")
    product.agent()
    mended = product.http.post(receiver.path, json={"url": host.url, "state": "enabled"}).json()
    receiver.host, agent = host, product.agent()
    assert (mended["disabled_reason"], [event.data.id for event in receiver.events(1)]) == ("", [agent.id])
    assert product.http.delete(receiver.path).json()["type"] == "webhook_endpoint_deleted"


def test_an_endpoint_that_is_gone_is_disabled(product):
    with Host(lambda _: (410, {}, b"")) as host:
        receiver = Receiver(product, host, "agent.created")
        product.agent()
        assert "410" in wait_for(lambda: receiver.endpoint()["disabled_reason"], "it to be disabled")
        assert (receiver.endpoint()["state"], len(host.hits)) == ("disabled", 1)


@pytest.mark.parametrize("spell", [lambda _: "9", lambda now: formatdate(now + 10, usegmt=True)], ids=["wait", "date"])
def test_a_delivery_is_repeated_no_sooner_than_the_endpoint_asks(product, spell):
    times = []

    def answer(_):
        times.append(time.time())
        return (503, {"retry-after": spell(times[0])}, b"") if len(times) == 1 else (204, {}, b"")

    with Host(answer) as host:
        Receiver(product, host, "agent.created")
        product.agent()
        wait_for(lambda: len(times) == 2, "the second attempt", seconds=60)
    assert times[1] - times[0] >= 9


def test_a_name_that_leads_to_a_private_address_gets_nothing(product):
    with Host(address="127.0.0.1") as host:
        url = host.url.replace("127.0.0.1", "localhost")
        receiver = Receiver(product, host, "agent.created", url=url, allow_private_address=False)
        product.agent()
        wait_for(lambda: receiver.endpoint()["state"] == "disabled", "it to be disabled")
        assert host.hits == []


def test_an_endpoint_hears_only_of_its_own_workspace(product, host):
    red, blue = team(product, "red", "--private-networks", host.address), team(product, "blue")
    receiver = Receiver(red, host, "session.created", "session.status_idled")
    for other in (blue, product):
        other.session().turn()
        assert other.http.get(receiver.path).status_code == 404
    session = red.session()
    session.turn()
    assert [(event.data.id, event.data.workspace_id) for event in receiver.events(2)] == [(session.id, "red")] * 2


def test_a_bad_endpoint_is_refused_by_field(product, host):
    good = {"url": host.url, "enabled_events": ["agent.created"], "allow_private_address": True}
    for field, change in (
        ("url", {"allow_private_address": False}),
        ("url", {"url": host.url.replace("http", "ftp")}),
        ("url", {"url": host.url.replace("//", "//user:password@")}),
        ("enabled_events", {"enabled_events": []}),
        ("enabled_events[0]", {"enabled_events": ["agent.exploded"]}),
        ("secret", {"secret": "mine"}),
    ):
        reply = product.http.post("/v1/webhooks", json=good | change)
        assert (reply.status_code, reply.json()["error"]["message"].split(":")[0]) == (400, field)
