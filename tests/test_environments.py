"""Environments."""

import anthropic
import pytest


def test_an_environment_is_unrestricted_until_it_is_limited(shared):
    api = shared.api.environments
    made = api.create(name="open", metadata={"a": "1", "b": "2"})
    assert (made.config.networking.type, made.config.packages.pip) == ("unrestricted", [])
    hosts = ["*.example.com", "10.0.0.1", "::1"]
    api.update(made.id, config={"type": "cloud", "networking": {"type": "limited", "allowed_hosts": hosts}})
    networking = {"type": "limited", "allow_mcp_servers": True}
    new = api.update(made.id, config={"type": "cloud", "networking": networking}, metadata={"a": ""})
    assert (new.config.networking.allowed_hosts, new.config.networking.allow_mcp_servers) == (hosts, True)
    assert new.metadata == {"b": "2"}
    assert api.retrieve(made.id) == new == next(iter(api.list()))


def test_a_name_is_taken_until_its_environment_is_archived(shared):
    api = shared.api.environments
    first, other = api.create(name="taken"), api.create(name="other")
    with pytest.raises(anthropic.ConflictError):
        api.create(name="taken")
    with pytest.raises(anthropic.ConflictError):
        api.update(other.id, name="taken")
    assert api.archive(first.id).archived_at
    assert api.update(other.id, name="taken").name == "taken"
    with pytest.raises(anthropic.BadRequestError, match="environment_archived"):
        shared.session(environment=first)


def test_a_deleted_environment_is_gone_and_its_sessions_go_on(shared):
    made = shared.environment()
    session = shared.session(environment=made)
    assert shared.api.environments.delete(made.id).id == made.id
    for call in (shared.api.environments.retrieve, shared.api.environments.delete):
        with pytest.raises(anthropic.NotFoundError, match="environment_not_found"):
            call(made.id)
    assert session.turn().type == "end_turn"


def test_a_session_whose_mcp_server_is_blocked_is_refused(shared):
    agent = shared.agent(
        tools=[{"type": "mcp_toolset", "mcp_server_name": "docs"}],
        mcp_servers=[{"type": "url", "name": "docs", "url": "http://Docs.Localhost:8000/mcp"}],
    )
    for hosts in ([], ["localhost"], ["*.docs.localhost"]):
        with pytest.raises(anthropic.BadRequestError, match="allowed_hosts"):
            shared.session(agent, shared.environment(hosts))
    for allowing in (shared.environment(["*.localhost"]), shared.environment(mcp=True)):
        assert shared.session(agent, allowing).retrieve().status == "idle"


def test_an_environment_is_the_organizations_and_is_listed_on_request_once_archived(shared):
    api = shared.api.environments
    made = api.create(name="described", description="For reports", scope="organization")
    assert (made.description, made.scope) == ("For reports", "organization")
    assert api.update(made.id, scope="organization") == made
    archived = api.archive(made.id)
    assert archived in list(api.list(include_archived=True))
    assert made.id not in [environment.id for environment in api.list()]


@pytest.mark.parametrize("host", ["a..example", "*.10.0.0.1", "a!b.example"])
def test_a_host_that_the_proxy_could_never_match_is_refused(shared, host):
    with pytest.raises(anthropic.BadRequestError, match="allowed_hosts"):
        shared.environment([host])
