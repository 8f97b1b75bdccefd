"""An agent uses credentials over HTTPS, with real clients, and can read them nowhere."""

import base64
import hashlib
import json
import shlex
import shutil
import subprocess
from contextlib import closing

import anthropic
import pytest

from rig import Product, Session, bash, cli, engine, steps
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


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_pushes_and_pulls_on_a_host_that_hands_the_client_s_header_back(product, model, tmp_path_factory):
    """Gitea and Forgejo do. git-lfs goes round a proxy for what it takes for loopback, hence the short spelling."""
    git, objects = git_host(tmp_path_factory.mktemp("git"), SECRET), {}

    def forge(hit):
        header, name = hit.headers.get("authorization", ""), hit.path.rpartition("/")[2]
        if "/info/lfs/" not in hit.path:
            return git(hit)
        if header != "Basic " + base64.b64encode(f"x-access-token:{SECRET}".encode()).decode():
            return 401, {}, b""
        if name == "batch":
            asked = json.loads(hit.body)
            for it in asked["objects"]:
                action = {"href": f"{lfs}/objects/{it['oid']}", "header": {"Authorization": header}}
                it["actions"] = {asked["operation"]: action}
            return as_json({"objects": asked["objects"]})
        if hit.method == "PUT":
            objects[name] = hit.body
        return (200, {}, objects[name]) if name in objects else (404, {}, b"")

    with Host(forge) as host:
        lfs = host.url.replace("127.0.0.2", "127.2") + "/team/repo.git/info/lfs"
        repository = {"type": "github_repository", "url": f"{host.url}/team/repo.git", "authorization_token": SECRET}
        session = product.session(environment=product.environment([host.address]), resources=[repository])
        session.run(model, f"cd repo; git lfs install; git config lfs.url {lfs}; git lfs track '*.bin'")
        commit = "git add .; git -c user.name=a -c user.email=a@example.com commit -qm weights"
        session.run(model, f"echo weights > model.bin; {commit}; git push origin HEAD:main")
        assert objects == {hashlib.sha256(b"weights\n").hexdigest(): b"weights\n"}
        assert session.run(model, "rm -r model.bin .git/lfs; git lfs pull; cat model.bin").endswith("weights\n")
    assert_never_seen(product, model, session, SECRET)


@pytest.mark.skipif(engine.BACKEND in ("kubernetes", "ssh"), reason="`run` needs a sandbox on this machine")
@pytest.mark.parametrize(("suffix", "in_body"), [("", False), ("+body", True)])
def test_a_secret_of_run_goes_to_its_port_and_into_a_body_only_if_asked(model, project, monkeypatch, suffix, in_body):
    monkeypatch.setattr(type(model), "env", {**model.env, "API_TOKEN": SECRET}, raising=False)
    with Host() as own, Host() as other:
        model.script = steps(bash(f"{CLIENTS['curl']} {own.url} {other.url}"))
        flags = ("--secret", f"API_TOKEN@{own.url.removeprefix('http://')}{suffix}", "--allow-host", other.address)
        done = cli(model, project, "run", "--model", "claude-sonnet-4-5", *flags, "go")
    assert own.hits[0].headers["authorization"] == f"Bearer {SECRET}", done.stderr
    assert (SECRET.encode() in own.hits[0].body, SECRET in str(other.hits[0])) == (in_body, False)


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
