"""Real ids for every kind of resource, each made when it is first asked for."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from .definitions import Json
from .product import Product
from .session import Session, message

SKILL = [("notes/SKILL.md", b"---\nname: notes\ndescription: Takes notes\n---\nWrite them down.\n")]


class World:
    """An attribute has the name of a path parameter. MCP servers and webhooks are at `url`."""

    def __init__(self, product: Product, url: str) -> None:
        self.product, self.url = product, url
        self.api: Any = product.api

    def forget(self, *names: str) -> None:
        """The next time that they are asked for, others are made."""
        for name in names:
            del self.__dict__[name]

    def _post(self, path: str, body: Json) -> Any:
        return self.product.http.post(path, json=body).raise_for_status().json()["id"]

    @cached_property
    def agent_id(self) -> Any:
        return self.product.agent().id

    @cached_property
    def environment_id(self) -> Any:
        return self.product.environment().id

    @cached_property
    def session_id(self) -> Any:
        """It has had one turn."""
        session = self.product.session(initial_events=[message()])
        session.idle()
        return session.id

    @cached_property
    def event_ids(self) -> list[str]:
        return [event.id for event in Session(self.api, self.session_id).events()]

    @cached_property
    def thread_id(self) -> Any:
        return self.api.sessions.threads.list(self.session_id).data[0].id

    @cached_property
    def resource_id(self) -> Any:
        return self.api.sessions.resources.add(self.session_id, type="file", file_id=self.file_id).id

    @cached_property
    def file_id(self) -> Any:
        return self.api.files.upload(file=("notes.txt", b"notes")).id

    @cached_property
    def skill_id(self) -> Any:
        return self.api.skills.create(files=SKILL).id

    @cached_property
    def version(self) -> Any:
        return self.api.skills.versions.create(self.skill_id, files=SKILL).id

    @cached_property
    def memory_store_id(self) -> Any:
        return self.api.memory_stores.create(name="notes").id

    @cached_property
    def memory_id(self) -> Any:
        path = f"/{os.urandom(4).hex()}.md"
        return self.api.memory_stores.memories.create(self.memory_store_id, path=path, content="first").id

    @cached_property
    def memory_version_id(self) -> Any:
        """Not the memory's newest."""
        memories, store = self.api.memory_stores.memories, self.memory_store_id
        old = memories.retrieve(self.memory_id, memory_store_id=store).memory_version_id
        memories.update(self.memory_id, memory_store_id=store, content=old)
        return old

    @cached_property
    def vault_id(self) -> Any:
        return self.api.vaults.create(display_name="vault").id

    @cached_property
    def credential_id(self) -> Any:
        url = f"{self.url}/{os.urandom(4).hex()}"
        client = {"type": "client_secret_post", "client_secret": "s"}
        refresh = {"client_id": "c", "refresh_token": "r", "token_endpoint": url, "token_endpoint_auth": client}
        auth = {"type": "mcp_oauth", "access_token": "t", "mcp_server_url": url, "refresh": refresh}
        return self.api.vaults.credentials.create(self.vault_id, auth=auth).id

    @cached_property
    def deployment_id(self) -> Any:
        agent, environment = self.product.agent().id, self.product.environment().id
        fields = {"agent": agent, "environment_id": environment, "initial_events": [message()]}
        return self.api.deployments.create(name="deployment", **fields).id

    @cached_property
    def deployment_run_id(self) -> Any:
        return self.api.deployments.run(self.deployment_id).id

    @cached_property
    def webhook_id(self) -> Any:
        """A workspace may have only a few, so the others are deleted."""
        for other in self.product.http.get("/v1/webhooks?limit=100").json()["data"]:
            self.product.http.delete(f"/v1/webhooks/{other['id']}")
        body = {"url": self.url, "enabled_events": ["agent.archived"], "allow_private_address": True}
        return self._post("/v1/webhooks", body)

    @cached_property
    def self_hosted_id(self) -> Any:
        return self.api.environments.create(name=os.urandom(4).hex(), config={"type": "self_hosted"}).id

    @cached_property
    def key_id(self) -> Any:
        return self._post(f"/v1/environments/{self.self_hosted_id}/keys", {})

    @cached_property
    def work_id(self) -> Any:
        """It is acknowledged."""
        self.api.sessions.create(agent=self.product.agent().id, environment_id=self.self_hosted_id)
        work = self.api.environments.work
        return work.ack(work.list(self.self_hosted_id).data[0].id, environment_id=self.self_hosted_id).id
