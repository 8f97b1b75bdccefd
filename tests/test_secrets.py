"""An agent uses credentials over HTTPS, with real clients, and can read them nowhere."""

import base64
import json
import shlex
import subprocess
from contextlib import closing

import anthropic
import pytest

from rig import Product, Session
from rig.services import Host, as_json, authority, git_host

SECRET = "real-secret-4be07c19d2"
ROTATED = "next-secret-91d2c07eb4"

PYTHON = """
import os, sys, urllib.request as web
token = os.environ["API_TOKEN"]
print(web.urlopen(web.Request(sys.argv[1], token.encode(), {"Authorization": "Bearer " + token})).read())
"""
# Node before 24 has no proxy support of its own.
NODE = """
const url = new URL(process.argv[1]), proxy = new URL(process.env.HTTPS_PROXY), token = process.env.API_TOKEN;
http.request({host: proxy.hostname, port: proxy.port, method: "CONNECT", path: url.host}).on("connect", (_, socket) => {
  const createConnection = () => tls.connect({socket, host: url.hostname});
  const options = {method: "POST", headers: {authorization: "Bearer " + token}, createConnection};
  https.request(url, options, reply => reply.pipe(process.stdout)).end(token);
}).end();
"""
CLIENTS = {
    "curl": 'curl -sS -H "Authorization: Bearer $API_TOKEN" -d "$API_TOKEN"',
    "python": f"python3 -c {shlex.quote(PYTHON)}",
    "node": f"node -e {shlex.quote(NODE)}",
}
# It prints all that a sandbox can read of its own, so that a secret there would reach the log.
RUMMAGE = "env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '; grep -rs secret- /workspace /home /tmp /run /mnt"


@pytest.fixture(scope="module")
def trust(tmp_path_factory):
    return authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def product(model, tmp_path, trust):
    with closing(Product(model, tmp_path, "--trust-ca", str(trust[0]))) as product:
        yield product


def variable(value=SECRET):
    hosts = {"type": "limited", "allowed_hosts": ["127.0.0.2"]}
    return {"type": "environment_variable", "secret_name": "API_TOKEN", "secret_value": value, "networking": hosts}


def echo(hit):
    return as_json({"headers": hit.headers, "body": hit.body.decode()})


def assert_never_seen(product, model, session, *secrets):
    session.run(model, RUMMAGE)
    shown = "".join(product.http.get(f"/v1/sessions/{session.id}{tail}").text for tail in ("", "/log", "/egress"))
    for secret in secrets:
        assert secret not in shown + "".join(request.text for request in model.requests)
        assert product.holders(secret) == []


@pytest.mark.parametrize("client", CLIENTS)
def test_a_secret_reaches_its_own_host_alone(product, model, trust, client):
    vault = product.api.vaults.create(display_name="vault")
    product.api.vaults.credentials.create(vault.id, auth=variable(), extra_headers={"Idempotency-Key": "1"})
    with Host(echo, tls=trust[1]) as own, Host(echo, "127.0.0.3", trust[1]) as other:
        session = product.session(environment=product.environment([own.address, other.address]), vault_ids=[vault.id])
        placeholder = session.run(model, 'printf %s "$API_TOKEN"')
        assert f"Bearer {placeholder}" in session.run(model, f"{CLIENTS[client]} {own.url}")
        session.run(model, f"{CLIENTS[client]} {other.url}")
    assert (own.hits[0].headers["authorization"], own.hits[0].body.decode()) == (f"Bearer {SECRET}", SECRET)
    assert other.hits[0].headers["authorization"] == f"Bearer {placeholder}"
    audit = product.http.get(f"/v1/sessions/{session.id}/egress").json()["data"]
    assert [(e["host"], e["secrets"]) for e in audit] == [(own.address, ["API_TOKEN"]), (other.address, [])]
    assert_never_seen(product, model, session, SECRET)


def test_a_new_value_reaches_a_live_sandbox_and_an_archived_one_is_not_sent(product, model, trust):
    vault, credentials = product.api.vaults.create(display_name="vault"), product.api.vaults.credentials
    credential = credentials.create(vault.id, auth=variable())
    with Host(echo, tls=trust[1]) as host:
        session = product.session(environment=product.environment([host.address]), vault_ids=[vault.id])
        session.run(model, f"{CLIENTS['curl']} {host.url}")
        changed = {"type": "environment_variable", "secret_value": ROTATED}
        credentials.update(credential.id, vault_id=vault.id, auth=changed)
        session.run(model, f"{CLIENTS['curl']} {host.url}")
        product.api.vaults.archive(vault.id)
        session.run(model, f"{CLIENTS['curl']} {host.url}")
    first, second, third = (hit.body.decode() for hit in host.hits)
    assert (first, second, "placeholder" in third) == (SECRET, ROTATED, True)
    assert_never_seen(product, model, session, SECRET, ROTATED)


def test_git_clones_fetches_and_pushes_with_a_token_that_can_be_replaced(product, model, trust, tmp_path_factory):
    root = tmp_path_factory.mktemp("git")
    with Host(git_host(root, ROTATED), tls=trust[1]) as host:
        repository = {"type": "github_repository", "url": f"{host.url}/team/repo.git", "authorization_token": SECRET}
        environment, once = product.environment([host.address]), {"Idempotency-Key": "1"}
        session: Session = product.session(environment=environment, resources=[repository], extra_headers=once)
        assert session.run(model, "ls -A").startswith("(no output)\n[Not all was put in your sandbox")
        assert [error.type for error in session.errors()] == ["repository_authentication_error"]

        [resource] = session.retrieve().resources
        updated = product.api.sessions.resources.update(resource.id, session_id=session.id, authorization_token=ROTATED)
        assert updated.updated_at > resource.updated_at
        commit = "git -c user.name=a -c user.email=a@example.com commit -qam second"
        session.run(model, f"cd repo && git fetch && echo more >> README.md && {commit} && git push origin HEAD:main")
        sent = host.hits[-1].headers["authorization"].split()[1]

        product.api.sessions.resources.delete(resource.id, session_id=session.id)
        assert "could not read Username" in session.run(model, "git fetch")
    assert subprocess.check_output(["git", "log", "-1", "--format=%s"], cwd=root / "team/repo.git") == b"second\n"
    assert ROTATED in base64.b64decode(sent).decode()
    assert_never_seen(product, model, session, SECRET, ROTATED, sent)


def test_a_refusal_never_quotes_a_secret(product):
    vault = product.api.vaults.create(display_name="vault")
    for auth in (SECRET, variable([SECRET]), variable() | {"networking": SECRET}, {"type": SECRET}):
        reply = product.http.post(f"/v1/vaults/{vault.id}/credentials", json={"auth": auth})
        assert (reply.status_code, SECRET in reply.text) == (400, False)
    for fields in ({"url": f"https://a:{SECRET}@example.com/r"}, {"authorization_token": [SECRET]}):
        with pytest.raises(anthropic.BadRequestError) as refusal:
            product.session(resources=[{"type": "github_repository", "url": "https://example.com/r"} | fields])
        assert SECRET not in json.dumps(refusal.value.body)
    assert product.holders(SECRET) == []


def test_what_is_kept_of_a_request_cannot_be_checked_without_the_api_key(product):
    vault = product.api.vaults.create(display_name="vault")
    url, body = f"/v1/vaults/{vault.id}/credentials", {"auth": variable()}
    first, again = (product.http.post(url, json=body, headers={"Idempotency-Key": "1"}) for _ in range(2))
    assert first.json() == again.json()
    product.env["REINSMAN_API_KEY"] = "another-key"
    product.restart()
    reply = product.http.post(url, json=body, headers={"Idempotency-Key": "1", "x-api-key": "another-key"})
    assert "used for a different request" in reply.text
