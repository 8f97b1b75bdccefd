"""What a user opens to the sandbox: hosts for any TCP client, ports, variables, directories, mirrors and caches."""

import re
import shlex
import socket
import socketserver
import subprocess
import threading
import urllib.request
from contextlib import ExitStack

import pytest

from rig import Call, Reply, bash, binary, free_port, in_turn, say, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.services import Host

MODEL = ("--model", "claude-sonnet-4-5")
TOKEN = "token-5d1e88c0"


class Shout(socketserver.StreamRequestHandler):
    """Answers whatever it is sent with the same in capitals."""

    def handle(self):
        while said := self.request.recv(65536):
            self.wfile.write(said.upper())


@pytest.fixture
def service():
    """Starts such a server on this machine, and gives its port."""
    with ExitStack() as stack:

        def start(address="127.0.0.1"):
            server = stack.enter_context(socketserver.ThreadingTCPServer((address, 0), Shout))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield start


def ask(host, port, words=r"ping\r\n"):
    """Prints PING, or why not."""
    talk = f"exec 3<>/dev/tcp/{host}/{port} && printf '{words}' >&3 && head -c4 <&3"
    return f"({talk}) 2>&1 | grep -oE -m1 'PING|refused|not known'"


def own_server(port):
    ready = f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.02; done"
    return f"python3 -m http.server -b 127.0.0.1 {port} &>/dev/null & {ready}"


class User:
    def __init__(self, model, project):
        self.model, self.project, self.root = model, project, project.parent
        self.home, self.data = self.root / "home", self.root / "data"
        self.env = clean_env(model, self.home)
        self.launcher = []

    def put(self, path, text, mode=0o644):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def reinsman(self, *args, status=0):
        command = [*self.launcher, binary(), *args, "--data-dir", str(self.data)]
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == status, done.stderr
        self.told = done.stderr
        return done.stderr

    def run(self, flags, *commands):
        """What each command printed."""
        self.model.script = in_turn(*map(bash, commands), say("Done."))
        self.reinsman("run", *MODEL, *shlex.split(flags), "go")
        return [result.strip() for result in self.model.turns[-1].results][-len(commands) :]

    def refusal(self, flags):
        told = self.reinsman("run", *MODEL, *shlex.split(flags), "go", status=2)
        assert self.model.requests == []
        return told


@pytest.fixture
def user(model, project):
    user = User(model, project)
    yield user
    kill_together(processes_of(user.data))


def test_a_port_that_is_allowed_is_the_only_one_reached(user, service):
    allowed, other, elsewhere = service(), service(), service("127.0.0.2")
    results = user.run(
        f"--allow-host localhost:{allowed} --allow-host 127.0.0.2:{elsewhere}",
        ask("localhost", allowed),
        ask("127.0.0.1", allowed),
        ask("127.0.0.2", elsewhere),
        ask("localhost", other),
        ask("127.0.0.2", allowed),
    )
    assert results == ["PING"] * 3 + ["refused"] * 2
    assert f"--allow-host localhost:{other}" in user.told


def test_a_name_is_reached_by_clients_that_know_no_proxy(user, service):
    hosts = user.put("hosts", "127.0.0.1 localhost\n127.0.0.2 db.test web.test other.test\n")
    user.launcher = ["unshare", "-Urm", "sh", "-ec", f'mount --bind {hosts} /etc/hosts; exec "$@"', "-"]
    port = service("127.0.0.2")
    with Host() as web:
        url = web.url.replace(web.address, "web.test")
        results = user.run(
            f"--allow-host db.test:{port} --allow-host web.test",
            ask("DB.test", port),
            ask("db.test", port, "ping"),
            f"NODE_USE_ENV_PROXY= node -e \"fetch('{url}').then(r => r.text()).then(console.log)\"",
            f"curl -s --noproxy '*' -H 'Host: other.test' {url} | grep -o 'a host other than'",
            ask("other.test", port),
            ask("db.invalid", port),
        )
    assert results == ["PING", "PING", "hello from the host", "a host other than", "refused", "not known"]


def test_all_of_loopback_can_be_allowed_while_the_sandbox_keeps_its_own_servers(user, service):
    theirs, shadowed, closed = service(), service(), free_port()
    (user.project / "page").write_text("the sandbox's own")
    results = user.run(
        "--allow-host 127.0.0.1",
        ask("localhost", theirs),
        ask("localhost", closed),
        f"python3 -um http.server {shadowed} >log 2>&1 & until grep -qs Serving log; do sleep 0.02; done;"
        f"curl -s localhost:{shadowed}/page",
    )
    assert results == ["PING", "refused", "the sandbox's own"]


def test_much_data_and_a_half_close_pass_unharmed(user, service):
    port = service()
    client = f"""
import socket, threading
link = socket.create_connection(("localhost", {port}))
threading.Thread(target=lambda: (link.sendall(b"ab" * 10**7), link.shutdown(socket.SHUT_WR))).start()
print(link.makefile("rb").read() == b"AB" * 10**7)
"""
    assert user.run(f"--allow-host localhost:{port}", f"python3 -c {shlex.quote(client)}") == ["True"]


def test_past_the_rate_limit_a_connection_waits(user, service):
    port = service()
    many = f"for n in {{1..27}}; do {ask('localhost', port)}; done | sort | uniq -c"
    assert user.run(f"--rate-limit 1 --allow-host localhost:{port}", many) == ["27 PING"]


def test_a_served_session_s_connection_is_audited_and_ends_when_its_host_is_taken_away(product, model, service):
    gone, kept = service("127.0.0.2"), service("127.0.0.2")
    environment = product.environment([f"127.0.0.2:{gone}", f"127.0.0.2:{kept}"])
    session = product.session(environment=environment)
    session.run(model, f"exec 5<>/dev/tcp/127.0.0.2/{gone} 6<>/dev/tcp/127.0.0.2/{kept}; echo a >&5; head -1 <&5")
    session.run(model, f"(cat <&5; {ask('127.0.0.2', gone)} >tried; mv tried after) &>/dev/null &")
    networking = {"type": "limited", "allowed_hosts": [f"127.0.0.2:{kept}"]}
    product.api.environments.update(environment.id, config={"type": "cloud", "networking": networking})
    (after,) = wait_for(lambda: list(product.data.glob("sandboxes/*/workspace/after")), "the connection to end")
    assert after.read_text() == "refused\n"
    assert session.run(model, "echo still >&6; head -1 <&6") == "STILL\n"
    assert session.run(model, ask("db.test", 5432)) == "refused\n"
    audit = product.http.get(f"/v1/sessions/{session.id}/egress").json()["data"]
    seen = {(entry["host"], entry["port"], entry["allowed"]) for entry in audit}
    assert seen == {("127.0.0.2", gone, True), ("127.0.0.2", kept, True), ("db.test", 5432, False)}


def test_an_unrestricted_environment_does_not_reach_the_server_s_loopback(product, model, service):
    environment = product.api.environments.create(name="open", config={"type": "cloud"})
    assert product.session(environment=environment).run(model, ask("localhost", service())) == "refused\n"


def test_a_published_port_is_opened_from_outside(user, model):
    outside, inside, seen = free_port(), free_port(), []
    (user.project / "page").write_text("from the sandbox")
    replies = in_turn(bash(own_server(inside)), say("Done."))

    def script(request):
        if request.results:
            seen.append(urllib.request.urlopen(f"http://localhost:{outside}/page").read())
            with socket.socket() as beside:
                seen.append(beside.connect_ex(("127.0.0.2", outside)) == 0)
        return replies(request)

    model.script = script
    user.reinsman("run", *MODEL, "--publish", f"{outside}:{inside}", "--allow-host", "localhost", "go")
    assert seen[:2] == [b"from the sandbox", False]
    assert f"port {inside} is published: the user opens it at localhost:{outside}" in model.turns[0].text


def test_a_port_that_is_taken_or_no_port_is_refused_before_any_work(user, service):
    port = service()
    assert f"port {port}: it is in use" in user.refusal(f"--publish {port}")
    for bad in ("0", "70000", "0.0.0.0:80:80", "web"):
        assert "HOSTPORT:PORT" in user.refusal(f"--publish {bad}")
    for bad in ("db:0", "db:70000", "db:+1", "db:"):
        assert "port from 1 to 65535" in user.refusal(f"--allow-host {bad}")


def test_variables_are_passed_by_name_or_with_a_value(user, model):
    user.env |= {"MINE": "a $b 'c'", "OTHER": TOKEN}
    assert "UNSET is not set" in user.refusal("--env UNSET")
    assert "OTHER is a secret too" in user.refusal("--env OTHER --secret OTHER@api.test")
    assert TOKEN not in user.refusal(f"--env 'A B={TOKEN}'")
    user.put(".config/reinsman/reinsman.toml", "env = ['MODE=one', 'MODE=two']")
    assert user.run("--env MINE --env MODE=one --env URL=a=b", 'echo "$MINE|$MODE|$URL|$OTHER"') == [
        "a $b 'c'|one|a=b|"
    ]
    assert "The user has set MINE, MODE, URL." in model.turns[0].text


def test_an_added_directory_is_read_and_a_writable_one_is_listed_and_undone(user):
    notes, code = user.put("notes/a", "to read"), user.put("../lib/a", "before").resolve()
    results = user.run(
        "--add-dir ~/notes --add-dir ../lib:rw",
        f"cat {notes}",
        f"touch {notes} 2>&1 | grep -o Read-only",
        "echo after > ../lib/a; touch ../lib/new here",
    )
    assert results[:2] == ["to read", "Read-only"]
    assert f"M {code}" in user.told
    (code.parent / "mine").touch()
    user.reinsman("undo")
    assert (code.read_text(), sorted(path.name for path in code.parent.iterdir())) == ("before", ["a", "mine"])
    assert not (user.project / "here").exists()


def test_a_directory_that_is_added_later_is_undone_and_is_not_kept_open(user):
    code = user.put("../lib/a", "before").resolve()
    user.run("", "touch here")
    resume = "--resume " + re.search(r"sesn_\w+", user.told)[0]
    user.run(f"{resume} --add-dir ../lib:rw", "echo after > ../lib/a")
    assert f"M {code}" in user.told
    assert user.run(resume, "test -e ../lib/a || echo hidden") == ["hidden"]
    user.reinsman("undo")
    assert code.read_text() == "before"


def test_what_is_too_large_to_undo_in_an_added_directory_is_read_only_and_hidden_with_it(user):
    with user.put("../lib/data/weights", "").open("wb") as weights:
        weights.truncate(40 << 20)
    change = "cd ../lib; { echo > data/weights; mv data moved; } 2>/dev/null; stat -c %s data/weights"
    assert user.run("--snapshot-budget 100 --add-dir ../lib:rw", change)[0].startswith(str(40 << 20))
    resume = "--resume " + re.search(r"sesn_\w+", user.told)[0]
    assert user.run(f"--snapshot-budget 100 {resume}", "test -e ../lib/data || echo hidden")[0].startswith("hidden")


def test_git_is_guarded_in_an_added_directory_where_the_agent_can_commit(user):
    lib = user.put("../lib/checks/kept", "").parent.parent.resolve()
    user.put(".gitconfig", "[user]\nname = U\nemail = u@example.com")
    subprocess.run("git init -q && git config core.hooksPath checks", shell=True, cwd=lib, check=True)
    before = (lib / ".git/config").read_text()
    plant = "git config core.fsmonitor x; touch checks/pre-commit .git/hooks/pre-commit"
    results = user.run(
        "--add-dir ../lib:rw", f"cd ../lib; {plant}", "git add . && git commit -qm mine && git log --format=%s"
    )
    assert results[1] == "mine"
    assert ((lib / ".git/config").read_text(), list(lib.rglob("pre-commit"))) == (before, [])


def test_a_sprint_s_check_has_the_doors_but_changes_no_added_directory(user, model, service):
    def script(request):
        if "submit_contract" in request.tools:
            return Reply(calls=[Call("submit_contract", {"steps": ["wait"], "criteria": ["it is so"]})])
        if "submit_verdict" in request.tools:
            met = {"criterion": "it is so", "met": True, "evidence": "seen"}
            return Reply(calls=[Call("submit_verdict", {"score": 10, "feedback": "", "criteria": [met]})])
        return say("Done.")

    model.script, port = script, service()
    user.put("../lib/a", "")
    check = f"{ask('localhost', '$PORT')} | grep PING && test -e ../lib/a && ! touch ../lib/b"
    doors = ("--allow-host", f"localhost:{port}", "--env", f"PORT={port}", "--add-dir", "../lib:rw")
    user.reinsman("sprint", *MODEL, *doors, "--max-iterations", "1", "--check", check, "go")


def test_directories_that_hold_too_much_are_refused(user):
    user.put(".config/reinsman/reinsman.toml", "")
    (user.project / "link").symlink_to(user.put("private/key", "").parent)
    for given, why in [
        ("~", "home directory"),
        ("/", "home directory"),
        (user.data, "data directory"),
        ("~/.config", "settings"),
        ("link", "a link that the agent can change"),
        ("../absent", "No such file"),
        ("~/private/key", "Not a directory"),
    ]:
        assert why in user.refusal(f"--add-dir {given}")


@pytest.mark.parametrize("key", ["env = ['HOME']", "add_dirs = ['..']", "publish = [3000]", "allowed_hosts = ['a:1']"])
def test_a_project_s_file_opens_no_door_unasked(user, key):
    (user.project / "reinsman.toml").write_text(key)
    assert "wants to" in user.refusal("")


def test_a_project_s_file_chooses_a_model_only_of_the_usual_provider(user, model):
    (user.project / "reinsman.toml").write_text("model = 'openai-chat/theirs'")
    assert "another provider" in user.reinsman("run", "go", status=2)
    (user.project / "reinsman.toml").write_text("model = 'claude-haiku-4-5'")
    user.reinsman("run", "go")
    assert model.turns[0].body["model"] == "claude-haiku-4-5"


def test_a_provider_searches_only_where_some_site_is_allowed(user, model):
    offered = []
    for flags in ("", "--allow-host localhost:5432 --allow-registries", "--allow-host docs.test"):
        user.run(flags, "true")
        offered.append("web_search" in model.turns[-1].tools)
    assert offered == [False, False, True]


def test_mirrors_apply_without_their_tokens_and_are_allowed_with_the_registries(user):
    with Host(lambda hit: (404, {}, b"")) as mirror:
        secret = mirror.url.replace("//", f"//me:{TOKEN}@")
        user.put(".npmrc", f"\ufeffregistry = {secret}/npm/\r\n//{mirror.address}/:_authToken={TOKEN}\r\n_auth={TOKEN}")
        user.put(".config/pip/pip.conf", f"[global]\nindex_url = {secret}/pip\nextra-index-url =\n  {secret}/more\n")
        user.put(".config/uv/uv.toml", f"[[index]]\nurl = '{secret}/uv?key={TOKEN}'\ndefault = true")
        cargo = f"source.crates-io.replace-with = 'ours'\n[registries.ours]\nindex = 'sparse+{mirror.url}/cargo/'\n"
        user.put(".cargo/config.toml", f"{cargo}token = '{TOKEN}'")
        maven = f"<mirror><id>a</id><mirrorOf>*</mirrorOf><url>{mirror.url}/maven</url></mirror>"
        user.put(".m2/settings.xml", f"<settings><!-- <mirror> --><password>{TOKEN}</password>{maven}</settings>")
        user.env |= {"GOPROXY": f"{secret}/go,direct", "UV_INDEX": f"{mirror.url}/Zk3vQ9xLm2Pw7RtB/simple"}
        files = "~/.npmrc ~/.config/*/* ~/.cargo/config.toml ~/.m2/settings.xml"
        use = "npm view quince --fetch-retries 0; python3 -m pip download --retries 0 quince"
        settings, _ = user.run("", f"cat {files}; env", use)
        assert mirror.hits == []
        user.run("--allow-registries", use)
    assert TOKEN not in settings
    assert "Zk3vQ9" not in settings
    assert all(f"{mirror.url}/{tool}" in settings for tool in ("uv", "cargo/", "maven", "go,direct"))
    assert {hit.path for hit in mirror.hits} == {"/npm/quince", "/pip/quince/", "/more/quince/"}
    assert not any("authorization" in hit.headers for hit in mirror.hits)


def test_a_program_that_is_linked_into_path_runs_and_nothing_beside_it_shows(user):
    venv = user.home / ".local/share/tool/venv"
    subprocess.run(["python3", "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("tool.py").write_text("print('a tool')")
    links = {
        "tool": user.put(venv / "bin/tool", f"#!{venv}/bin/python\nimport tool", 0o755),
        "own": user.put("dotfiles/own", "#!/bin/sh\necho a script", 0o755),
        "key": user.put("dotfiles/key", TOKEN),
    }
    programs = user.put(".local/bin/plain", "").parent
    for name, target in links.items():
        (programs / name).symlink_to(f"../../{target.relative_to(user.home)}")
    user.env["PATH"] += f":{programs}"
    assert user.run("", "tool", "own", "ls ~/dotfiles") == ["a tool", "a script", "own"]


def test_caches_last_in_one_project_and_reach_neither_another_nor_the_user(user):
    theirs = user.put(".cargo/registry/theirs", "the user's\n")
    places = "~/.cargo/registry/new ~/.cargo/git/new ~/.cache/new $(npm config get cache)/new"
    user.run("", f"mkdir -p $(npm config get cache); echo kept | tee {places} ~/.cargo/registry/theirs")
    show = f"cat {places} ~/.cargo/registry/theirs 2>/dev/null"
    assert user.run("", show)[0].split() == ["kept"] * 5
    user.project = user.root / "other"
    user.project.mkdir()
    assert user.run("", f"{show}; true") == ["the user's"]
    assert (theirs.read_text(), list(user.home.rglob("new"))) == ("the user's\n", [])
