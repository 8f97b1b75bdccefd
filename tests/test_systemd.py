"""Limits on cgroups v2, and deploy/reinsman.service, on a real kernel with systemd. scripts/test-systemd runs these."""

import os
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import anthropic
import pytest

from rig import Model, Session, bash, binary, free_port, in_turn, wait_for
from rig.machine import Machine
from rig.product import MODEL, TOOLSET

IMAGE = os.environ.get("REINSMAN_TEST_IMAGE")
pytestmark = [
    pytest.mark.skipif(not IMAGE, reason="NOT TESTED under systemd or on cgroups v2: run scripts/test-systemd"),
    pytest.mark.timeout(1200),
]

SLOW = 300
KEY = "server-key-5c1d08e2b7a94f36"
UNIT = "/sys/fs/cgroup/system.slice/reinsman.service"
MEMORY, PROCESSES = 128 << 20, 40
LIMITS = {"REINSMAN_SANDBOX_MEMORY": MEMORY >> 20, "REINSMAN_SANDBOX_PROCESSES": PROCESSES}

HOG = "python3 -c 'import time; kept = b\"x\" * (300 << 20); time.sleep(60)'; echo status $?"
# The watchdog does not see /dev/shm, so only the kernel stops this.
HIDDEN_HOG = "head -c 80M /dev/zero >/dev/shm/x; python3 -c 'b\"x\" * (80 << 20)'; echo status $?; rm /dev/shm/x"
FLOOD = """python3 -c '
import os, signal, time
children = []
try:
    while len(children) < 200:
        children.append(os.fork() or time.sleep(60) or os._exit(0))
except BlockingIOError:
    print("refused after", len(children), flush=True)
    time.sleep(3)
for child in children:
    os.kill(child, signal.SIGKILL), os.wait()
'"""


@dataclass
class Debian:
    machine: Machine
    model: Model
    api: anthropic.resources.Beta

    @property
    def variables(self):
        return "\n".join(f"{name}={value}" for name, value in {**self.model.env, **LIMITS}.items())

    def run(self, user, launcher, *commands):
        """What each command gave in one `reinsman run`."""
        self.model.script = in_turn(*map(bash, commands))
        self.machine.run(
            f"set -a\n{self.variables}\ncd $(mktemp -d)\n{launcher} reinsman run go --model {MODEL}; true", user
        )
        return self.model.turns[-1].results

    def systemctl(self, verb):
        def answers():
            with suppress(anthropic.APIConnectionError):
                return self.api.agents.list()

        self.machine.run(f"systemctl {verb} reinsman || {{ journalctl --unit reinsman; exit 1; }}")
        wait_for(answers, "the server to answer", SLOW, every=1)

    def session(self):
        agent = self.api.agents.create(name="agent", model=MODEL, tools=[TOOLSET])
        environment = self.api.environments.create(name=os.urandom(4).hex())
        return Session(self.api, self.api.sessions.create(agent=agent.id, environment_id=environment.id).id)

    def call(self, session, command):
        self.model.script = in_turn(bash(command))
        session.tell()
        self.wait_until_idle(session)
        return session.results()[-1]

    def wait_until_idle(self, session):
        # Asking often would keep the one emulated processor busy.
        wait_for(lambda: session.retrieve().status == "idle", "the turn to end", SLOW, every=1)
        assert session.idle(SLOW).type == "end_turn"

    def groups(self):
        return self.machine.run("find /sys/fs/cgroup -type d -name 'reinsman-hand_*'").split()


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    scratch, port = tmp_path_factory.mktemp("qemu"), free_port()
    with closing(Model()) as model, closing(Machine(Path(IMAGE), scratch)) as machine:
        subprocess.run(["strip", "-o", scratch / "reinsman", binary()], check=True)
        address = model.url.removeprefix("http://")
        machine.log_in("root", f"-L127.0.0.1:{port}:127.0.0.1:7346", f"-R{address}:{address}")
        machine.log_in("user")
        machine.run("install /dev/stdin /usr/local/bin/reinsman", given=(scratch / "reinsman").read_bytes())
        print(machine.run("uname -r; systemctl --version | head -1; bwrap --version"))
        assert machine.run("stat --file-system --format %T /sys/fs/cgroup") == "cgroup2fs"
        sdk = anthropic.Anthropic(base_url=f"http://127.0.0.1:{port}", api_key=KEY, max_retries=0, timeout=SLOW)
        yield Debian(machine, model, sdk.beta)


@pytest.fixture(scope="module")
def service(debian):
    """Installed as docs/deploy.md says."""
    unit = (Path(__file__).parents[1] / "deploy/reinsman.service").read_bytes()
    debian.machine.run("useradd --system --home-dir /var/lib/reinsman reinsman")
    debian.machine.run("install --mode 644 /dev/stdin /etc/systemd/system/reinsman.service", given=unit)
    variables = f"{debian.variables}\nREINSMAN_API_KEY={KEY}\n"
    debian.machine.run("install --mode 600 /dev/stdin /etc/reinsman.env", given=variables.encode())
    debian.systemctl("enable --now")
    return debian


def assert_the_kernel_refused(flood):
    assert 0 < int(flood.removeprefix("refused after ")) < PROCESSES


@pytest.mark.parametrize(
    ("user", "launcher"),
    [("user", ""), ("user", "systemd-run --user --scope"), ("root", "systemd-run --scope")],
    ids=["a login", "a user's scope", "root's scope"],
)
def test_where_nothing_is_delegated_the_watchdog_keeps_the_limits(debian, user, launcher):
    assert "enforced by a watchdog" in debian.machine.run(f"{launcher} reinsman doctor || true", user)
    hog, flood, after = debian.run(user, launcher, HOG, FLOOD, "echo well")
    assert "its memory limit of 128 MiB" in hog
    assert "its limit of 40 processes" in flood
    assert after.strip() == "well"


@pytest.mark.parametrize(("user", "manager"), [("user", "--user"), ("root", "--system")], ids=["user", "root"])
def test_in_a_delegated_scope_the_kernel_keeps_the_limits(debian, user, manager):
    launcher = f"systemd-run {manager} --scope --property Delegate=yes"
    assert "enforced by cgroups (v2)" in debian.machine.run(f"{launcher} reinsman doctor || true", user)
    hog, flood, after = debian.run(user, launcher, HIDDEN_HOG, FLOOD, "echo well")
    assert "status 137" in hog
    assert_the_kernel_refused(flood)
    assert after.strip() == "well"
    assert [group for group in debian.groups() if not group.startswith(UNIT)] == []


def test_an_ordinary_user_s_agent_commits_and_plants_nothing_in_git(debian):
    debian.machine.run("git config --global user.name User; git config --global user.email user@example.com", "user")
    commit = "echo a >a; git add a; git commit -qm first; git log --format=%an"
    plant = "git config core.fsmonitor planted; echo planted >.git/hooks/pre-commit; true"
    committed, _ = debian.run("user", "git init -q; echo $PWD >~/project;", commit, plant)
    assert committed.strip() == "User"
    assert debian.machine.run("cd $(cat project); grep -rl planted .git/config .git/hooks || true", "user") == ""


def test_the_service_s_agent_has_a_root_of_its_own(service):
    make = "mkdir /app; echo a >/app/a; echo b >/usr/local/b; echo c >/etc/c; cat /app/a /usr/local/b /etc/c"
    assert service.call(service.session(), make).split() == ["a", "b", "c"]
    service.machine.run("! ls -d /app && ! ls /usr/local/b && ! ls /etc/c")


def test_the_service_s_sandboxes_are_limited_by_the_kernel_inside_its_unit(service):
    session, before = service.session(), service.groups()
    assert "status 137" in service.call(session, f"N=7; {HIDDEN_HOG}")
    assert_the_kernel_refused(service.call(session, FLOOD))
    assert service.call(session, "echo $N").strip() == "7"
    [group] = set(service.groups()) - set(before)
    assert os.path.dirname(group) == UNIT
    assert "oom_kill 1" in service.machine.run(f"cat {group}/memory.events")
    assert service.machine.run("systemctl show --value --property NRestarts reinsman") == "0"


@pytest.mark.parametrize("how", ["restart", "kill --kill-who main --signal KILL"])
def test_a_running_call_and_its_limits_outlast_a_restart(service, how):
    session, before = service.session(), service.groups()
    service.model.script = in_turn(bash("N=7; echo began >>marks; until [ -e go ]; do sleep 1; done; cat marks"))
    session.tell()
    workspace = f"/var/lib/reinsman/sandboxes/{session.id}/workspace"
    wait_for(lambda: service.machine.run(f"cat {workspace}/marks || true"), "the call", SLOW, every=1)
    [group] = set(service.groups()) - set(before)
    first = service.machine.run("systemctl show --value --property MainPID reinsman")
    service.systemctl(how)
    assert service.machine.run("systemctl show --value --property MainPID reinsman") not in (first, "0")
    service.machine.run(f"touch {workspace}/go")
    service.wait_until_idle(session)
    assert [result.strip() for result in session.results()] == ["began"]

    assert service.machine.run(f"cat {group}/memory.max {group}/pids.max").split() == [str(MEMORY), str(PROCESSES)]
    assert "status 137" in service.call(session, HIDDEN_HOG)
    assert service.call(session, "echo $N").strip() == "7"


def test_memory_taken_before_a_restart_still_counts(service):
    session = service.session()
    hold = 'python3 -c \'import time; kept = b"x" * (80 << 20); open("held", "w"); time.sleep(600)\' &'
    service.call(session, f"{hold} until [ -e held ]; do sleep 1; done")
    service.systemctl("restart")
    assert "status 137" in service.call(session, f"{hold} wait -n; echo status $?")


def test_a_unit_that_could_not_restart_with_cgroups_gets_the_watchdog(service):
    change = "/run/systemd/system/reinsman.service.d/change.conf"
    service.machine.run("systemctl stop reinsman")
    service.machine.run(f"install -D /dev/stdin {change}; systemctl daemon-reload", given=b"[Service]\nExecStopPost=\n")
    try:
        service.systemctl("start")
        session = service.session()
        assert "its memory limit of 128 MiB" in service.call(session, f"N=7; {HOG}")
        service.systemctl("restart")
        assert service.call(session, "echo $N").strip() == "7"
        assert "give it the ExecStopPost line" in service.machine.run("journalctl --unit reinsman")
    finally:
        service.machine.run(f"rm {change}; systemctl daemon-reload")
