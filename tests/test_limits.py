"""Each limit that a request or a command can reach: at it, just past it and far past it, with little memory."""

import io
import json
import os
import subprocess
import zipfile
from contextlib import closing

import psutil
import pytest

from rig import INTERRUPT, WEATHER, Model, Product, binary, message, say, steps, wait_for

MIB = 1 << 20
MEMORY_CAP = 768 * MIB
URL = "https://a.example/"
AGENT = {"name": "a", "model": "claude-sonnet-4-5"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Its model never answers, so no turn competes with the requests."""
    model = Model(steps(say("never", delay=600)))
    with closing(model), closing(Product(model, tmp_path_factory.mktemp("capped"))) as product:
        product.process.rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield product


def x(length, start=""):
    return start.ljust(length, "x")


def names(count):
    return [f"n{number}" for number in range(count)]


def hosts(count):
    return [f"{name}.example" for name in names(count)]


def made(product, route, **body):
    return product.http.post(f"/v1/{route}", json=body).raise_for_status().json()["id"]


def agent(product, **fields):
    return product.http.post("/v1/agents", json=AGENT | fields)


def tool(product, **fields):
    return agent(product, tools=[WEATHER | fields])


def servers(product, called, url=URL):
    tools = [{"type": "mcp_toolset", "mcp_server_name": name} for name in called[:256]]
    return agent(product, tools=tools, mcp_servers=[{"type": "url", "name": name, "url": url} for name in called])


def cedar(product, condition, length=0):
    policy = f"permit(principal, action, resource) when {{ {condition} }};"
    return agent(product, harness={"interventions": [{"cedar": policy.ljust(length)}]})


def environment(product, kind="cloud", **config):
    body = {"name": os.urandom(4).hex(), "config": {"type": kind, **config}}
    return product.http.post("/v1/environments", json=body)


def session(product, route="sessions", **fields):
    body = {"agent": product.agent().id, "environment_id": product.environment().id}
    return product.http.post(f"/v1/{route}", json=body | fields)


def deployment(product, **fields):
    return session(product, "deployments", **{"name": "d", "initial_events": [message()], **fields})


def events(product, sent):
    return product.http.post(f"/v1/sessions/{product.session().id}/events", json={"events": sent})


def upload(product, name="file", content=b"x"):
    return product.http.post("/v1/files", files={"file": (name, content)})


def mounted_files(product, count):
    file = upload(product).json()["id"]
    return [{"type": "file", "file_id": file, "mount_path": f"/{name}"} for name in names(count)]


def attached(product, size):
    source = {"type": "file", "file_id": upload(product, "a.pdf", b"%PDF-".ljust(size)).json()["id"]}
    return events(product, [{"type": "user.message", "content": [{"type": "document", "source": source}]}])


def several(count, make):
    """Of very many, all are the same, since their count is checked first."""
    return [make() for _ in range(count)] if count < 100 else [make()] * count


def stores(product, count):
    ids = [made(product, "memory_stores", name=name) for name in names(min(count, 9))]
    ids += ids[-1:] * (count - len(ids))
    return [{"type": "memory_store", "memory_store_id": id} for id in ids]


def repositories(count):
    return [{"type": "github_repository", "url": f"{URL}team/{name}"} for name in names(count)]


def mounting(product, resources):
    return session(product, environment_id=product.environment(["a.example"]).id, resources=resources)


def extras(product, count):
    id = product.environment().id
    return session(product, extra_environments=[{"name": name, "environment_id": id} for name in names(count)])


def skill(product, files=1, name="skill", description="d", **fields):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("dir/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nbody\n")
        for other in names(files - 1):
            writer.writestr(f"dir/{other}", "")
    return product.http.post("/v1/skills", files={"files[]": ("skill.zip", archive.getvalue())}, data=fields)


def skills(product, count):
    ids = several(count, lambda: skill(product, name=f"s{os.urandom(4).hex()}").json()["id"])
    return agent(product, skills=[{"type": "custom", "skill_id": id} for id in ids])


def credential(product, vault=None, name="TOKEN", value="secret", allowed=("a.example",)):
    auth = {"type": "environment_variable", "secret_name": name, "secret_value": value}
    body = {"auth": {**auth, "networking": {"type": "limited", "allowed_hosts": allowed}}}
    return product.http.post(f"/v1/vaults/{vault or made(product, 'vaults', display_name='v')}/credentials", json=body)


def credentials(product, count):
    vault = made(product, "vaults", display_name="v")
    return [credential(product, vault, name) for name in names(count)][-1]


def webhook(product, url=URL):
    return product.http.post("/v1/webhooks", json={"url": url, "enabled_events": ["vault.deleted"]})


def webhooks(product, count):
    for old in product.http.get("/v1/webhooks?limit=100").json()["data"]:
        product.http.delete(f"/v1/webhooks/{old['id']}")
    return [webhook(product) for _ in range(count)][-1]


def body(product, size):
    return product.http.post("/v1/agents", content=json.dumps(AGENT).encode().ljust(size))


# For each: the limit, a size far past it, and a request of a given size.
LIMITS = {
    "body": (32 * MIB, 128 * MIB, body),
    "idempotency key": (
        255,
        50_000,
        lambda p, n: p.http.post("/v1/agents", json=AGENT, headers={"idempotency-key": x(n)}),
    ),
    "metadata pairs": (16, 100_000, lambda p, n: agent(p, metadata=dict.fromkeys(names(n), "v"))),
    "metadata key": (64, MIB, lambda p, n: agent(p, metadata={x(n): "v"})),
    "metadata value": (512, MIB, lambda p, n: agent(p, metadata={"k": x(n)})),
    "name": (256, MIB, lambda p, n: agent(p, name="é" * n)),
    "description": (2048, MIB, lambda p, n: agent(p, description=x(n))),
    "system prompt": (100_000, 8 * MIB, lambda p, n: agent(p, system=x(n))),
    "model name": (1024, MIB, lambda p, n: agent(p, model=x(n, "claude-"))),
    "tools": (256, 20_000, lambda p, n: agent(p, tools=[WEATHER | {"name": name} for name in names(n)])),
    "tool description": (100_000, 8 * MIB, lambda p, n: tool(p, description=x(n))),
    "mcp servers": (20, 20_000, lambda p, n: servers(p, names(n))),
    "mcp server name": (255, MIB, lambda p, n: servers(p, [x(n)])),
    "mcp server url": (2048, MIB, lambda p, n: servers(p, ["docs"], x(n, URL))),
    "domains": (
        64,
        100_000,
        lambda p, n: agent(
            p,
            tools=[{"type": "agent_toolset_20260401", "configs": [{"name": "web_fetch", "allowed_domains": hosts(n)}]}],
        ),
    ),
    "agent's skills": (20, 20_000, skills),
    "members": (
        20,
        20_000,
        lambda p, n: agent(
            p,
            multiagent={"type": "coordinator", "agents": several(n, lambda: p.agent(name=os.urandom(4).hex()).id)},
        ),
    ),
    "subagent depth": (5, 255, lambda p, n: agent(p, harness={"subagents": {"depth": n}})),
    "cedar text": (MIB, 8 * MIB, lambda p, n: cedar(p, "true", n)),
    "cedar brackets": (32, 400_000, lambda p, n: cedar(p, "(" * (n - 1) + "true" + ")" * (n - 1))),
    "allowed hosts": (
        1000,
        100_000,
        lambda p, n: environment(p, networking={"type": "limited", "allowed_hosts": hosts(n)}),
    ),
    "packages": (200, 100_000, lambda p, n: environment(p, packages={"pip": names(n)})),
    "package name": (512, MIB, lambda p, n: environment(p, packages={"pip": [x(n)]})),
    "relayed servers": (
        100,
        100_000,
        lambda p, n: environment(p, "self_hosted", relayed_mcp_servers=[URL + name for name in names(n)]),
    ),
    "relayed server url": (2048, MIB, lambda p, n: environment(p, "self_hosted", relayed_mcp_servers=[x(n, URL)])),
    "title": (2048, MIB, lambda p, n: session(p, title=x(n))),
    "vaults": (50, 50_000, lambda p, n: session(p, vault_ids=several(n, lambda: made(p, "vaults", display_name="v")))),
    "extra environments": (8, 50_000, extras),
    "repositories": (50, 1000, lambda p, n: mounting(p, repositories(n))),
    "memory stores": (8, 1000, lambda p, n: mounting(p, stores(p, n))),
    "initial events": (50, 20_000, lambda p, n: session(p, initial_events=[message()] * n)),
    "events": (1000, 20_000, lambda p, n: events(p, [message()] * n)),
    "blocks": (10_000, 100_000, lambda p, n: events(p, [{**message(), "content": message()["content"] * n}])),
    "attached files": (24 * MIB, 64 * MIB, attached),
    "file name": (500, 100_000, lambda p, n: upload(p, x(n))),
    "file ids": (
        100,
        1000,
        lambda p, n: p.http.get("/v1/files", params={"ids[]": [f"file_{i:032}" for i in range(n)]}),
    ),
    "skill's files": (1000, 20_000, skill),
    "skill name": (64, 10_000, lambda p, n: skill(p, name=x(n))),
    "skill description": (1024, 10_000, lambda p, n: skill(p, description=x(n))),
    "skill's display name": (255, 4096, lambda p, n: skill(p, display_name=x(n))),
    "store description": (
        1024,
        MIB,
        lambda p, n: p.http.post("/v1/memory_stores", json={"name": "m", "description": x(n)}),
    ),
    "credentials": (20, 40, credentials),
    "secret": (16_384, MIB, lambda p, n: credential(p, value=x(n))),
    "secret's hosts": (16, 100_000, lambda p, n: credential(p, allowed=hosts(n))),
    "variable name": (255, MIB, lambda p, n: credential(p, name=x(n))),
    "deployment's resources": (500, 50_000, lambda p, n: deployment(p, resources=mounted_files(p, n))),
    "webhook url": (2048, MIB, lambda p, n: webhook(p, x(n, URL))),
    "webhooks": (32, 64, webhooks),
}


def as_written(limit):
    return (f"{limit // MIB} MiB", str(limit)) if limit % MIB == 0 else (str(limit),)


@pytest.mark.parametrize(("limit", "far_past", "request_of"), LIMITS.values(), ids=LIMITS)
def test_a_request_at_a_limit_works_and_one_past_it_is_told_the_limit(capped, limit, far_past, request_of):
    within = request_of(capped, limit)
    assert within.status_code == 200, within.text
    for size in (limit + 1, far_past):
        refused = request_of(capped, size)
        assert refused.status_code in (400, 413), refused.text[:300]
        complaint = refused.json()["error"]["message"]
        assert any(words in complaint.replace(",", "") for words in as_written(limit)), complaint[:300]


def test_a_queue_is_limited_in_bytes_too_and_still_takes_an_interrupt(capped):
    busy = capped.session(initial_events=[message()])
    wait_for(lambda: busy.events("span.model_request_start"), "the request")
    path = f"/v1/sessions/{busy.id}/events"
    replies = [capped.http.post(path, json={"events": [message(x(16 * MIB))]}) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert "32 MiB" in replies[-1].text
    assert capped.http.post(path, json={"events": [INTERRUPT]}).status_code == 200


COMMANDS = {
    "prompt": ("run --model claude-sonnet-4-5 - < /dev/zero", "16 MiB"),
    "configuration": ("run --config /dev/zero go", "1 MiB"),
    "line of an export": ("sessions import /dev/zero", "128 MiB"),
    "iterations": ("sprint --max-iterations 101 go", "100"),
    "candidates": ("sprint --candidates 17 go", "16"),
    "workspace name": (f"keys create --workspace {x(65)}", "64"),
    "lease": ("serve --database-url postgres://127.0.0.1:9/db --lease-seconds 3601", "3600"),
}


@pytest.mark.parametrize(("words", "limit"), COMMANDS.values(), ids=COMMANDS)
def test_a_command_past_a_limit_is_told_the_limit(model, project, words, limit):
    env = {**model.env, "PATH": os.environ["PATH"], "HOME": str(project.parent / "home")}
    command = ["bash", "-c", f'ulimit -d {MEMORY_CAP >> 10}; exec "$0" {words}', binary()]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode in (1, 2), limit in done.stderr) == (True, True), done.stderr
