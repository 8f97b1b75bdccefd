"""An environment's packages, and those that an agent installs. The packages are made here and served on loopback."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
import time
import zipfile
from contextlib import closing

import anthropic
import pytest

from rig import INTERRUPT, Product, bash, in_turn, steps, wait_for
from rig.product import binary, clean_env
from rig.services import Host

WHEEL, TARBALL = "/greet-1.0-py3-none-any.whl", "/wave.tgz"


def wheel() -> bytes:
    files = {
        "greet.py": "def main(): print('hello from pip')\n",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def tarball() -> bytes:
    files = {
        "package.json": json.dumps({"name": "wave", "version": "1.0.0", "bin": "index.js"}),
        "index.js": "#!/usr/bin/env node\nconsole.log('hello from npm')\n",
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(Host):
    """Answers only while `open` is set."""

    def __init__(self) -> None:
        self.files, self.open = {WHEEL: wheel(), TARBALL: tarball()}, threading.Event()
        self.open.set()
        super().__init__(self.answer)

    def answer(self, hit):
        self.open.wait(60)
        return (200, {}, self.files[hit.path]) if hit.path in self.files else (404, {}, b"")


@pytest.fixture
def registry():
    registry = Registry()
    with registry:
        yield registry
        registry.open.set()


def environment(product, hosts=("127.0.0.2",), managers=True, **packages):
    networking = {"type": "limited", "allowed_hosts": list(hosts), "allow_package_managers": managers}
    config = {"type": "cloud", "networking": networking, "packages": packages}
    return product.api.environments.create(name=os.urandom(4).hex(), config=config)


def outcome(session):
    session.turn(seconds=90)
    return session.results()[-1]


def layers(product):
    return [path for path in (product.data / "layers").iterdir() if path.is_dir()]


def test_sessions_wait_for_one_install_and_share_it_read_only(model, product, registry):
    made = environment(product, pip=[registry.url + WHEEL], npm=[registry.url + TARBALL])
    use = "greet; wave; python3 -c 'import greet; greet.main()'; node -e 'require(\"wave\")'"
    model.script = steps(bash(f"{use}; touch /opt/packages/x 2>&1"))
    sessions = [product.session(environment=made) for _ in range(3)]
    for session in sessions:
        session.tell()
    for session in sessions:
        session.idle(90)
        assert session.results()[0].startswith("hello from pip\nhello from npm\n" * 2)
        assert "Read-only" in session.results()[0]
    hits = len(registry.hits)
    product.restart()
    assert "hello from pip" in outcome(product.session(environment=made))
    assert (len(registry.hits), [hit.path for hit in registry.hits].count(WHEEL)) == (hits, 1)


def test_a_layer_is_not_shared_with_an_environment_that_could_not_reach_its_source(model, product, registry):
    model.script, pip = steps(bash("greet")), [registry.url + WHEEL]
    assert "hello" in outcome(product.session(environment=environment(product, pip=pip)))
    assert "403" in outcome(product.session(environment=environment(product, hosts=[], pip=pip)))


def test_a_failed_install_shows_its_last_lines_and_is_tried_again(model, product, registry):
    made, kept = environment(product, pip=[registry.url + WHEEL]), registry.files.pop(WHEEL)
    model.script = steps(bash("greet"))
    failure = outcome(session := product.session(environment=made))
    assert failure.startswith("sandbox: cannot install the environment's pip packages")
    assert "404" in failure
    assert session.events("session.error")[0].error.message == failure
    registry.files[WHEEL] = kept
    assert "hello" in outcome(product.session(environment=made))


@pytest.mark.parametrize("cut", ["interrupt", "crash"])
def test_an_install_that_is_cut_off_leaves_no_layer(model, product, registry, cut):
    model.script = steps(bash("greet"))
    made = environment(product, pip=[registry.url + WHEEL])
    session = product.session(environment=made)
    registry.open.clear()
    session.tell()
    wait_for(lambda: registry.hits, "the installer's request", 60)
    if cut == "interrupt":
        session.send(INTERRUPT)
        session.idle()
    else:
        product.kill()
    wait_for(lambda: not product.sandboxes(), "the installer to end")
    assert layers(product) == []
    registry.open.set()
    product.restart()
    assert "hello" in outcome(product.session(environment=made))


def test_a_layer_is_removed_once_it_is_long_unused_and_no_sandbox_has_it(model, product, registry):
    model.script = steps(bash("true"))
    pip = [registry.url + WHEEL]
    live = product.session(environment=environment(product, pip=pip))
    outcome(live)
    used = layers(product)
    gone = product.session(environment=environment(product, hosts=["127.0.0.2", "127.0.0.3"], pip=pip))
    outcome(gone)
    product.api.sessions.delete(gone.id)
    wait_for(lambda: not (product.data / "sandboxes" / gone.id).exists(), "its sandbox to go")
    for lock in (product.data / "layers").glob("*.lock"):
        os.utime(lock, (0, time.time() - 15 * 86400))
    product.restart()
    outcome(product.session())
    wait_for(lambda: layers(product) == used, "the unused layer to go")


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs a Debian or Ubuntu host")
def test_apt_packages_appear_in_usr_and_not_on_the_host(model, product):
    model.script = steps(bash("/usr/bin/hello && rm /usr/bin/hello"))
    before = os.path.exists("/usr/bin/hello")
    made = environment(product, apt=["hello"])
    for _ in range(2):
        assert outcome(product.session(environment=made)) == "Hello, world!\n"
    assert os.path.exists("/usr/bin/hello") == before


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs a Debian or Ubuntu host")
def test_an_agent_uses_apt_where_the_policy_allows_it(model, product):
    model.script = steps(bash("sudo apt-get install -qq hello >/dev/null && /usr/bin/hello"))
    before = os.path.exists("/usr/bin/hello")
    assert outcome(product.session(environment=environment(product))).endswith("Hello, world!\n")
    assert "403" in outcome(product.session(environment=environment(product, managers=False)))
    assert os.path.exists("/usr/bin/hello") == before


def test_pip_packages_survive_pythonpath_and_come_after_the_agent_s_own(model, product, registry):
    session = product.session(environment=environment(product, pip=[registry.url + WHEEL]))
    where = "PYTHONPATH=src python -c 'import greet; print(greet.__file__)'"
    model.script = steps(bash(where))
    assert outcome(session).startswith("/opt/packages/")
    own = session.run(model, f"pip install -q --force-reinstall {registry.url}{WHEEL} 2>/dev/null; {where}")
    assert own.startswith("/home/agent/")
    assert "No module named" in session.run(model, f"python -m venv --without-pip v && . v/bin/activate && {where}")


def test_an_agent_installs_packages_for_itself_alone(model, product, registry):
    made = environment(product)
    install = f"pip install -q {registry.url}{WHEEL} && npm install --silent -g {registry.url}{TARBALL}"
    model.script = steps(bash(f"{install} && greet && wave"))
    assert outcome(product.session(environment=made)).endswith("hello from pip\nhello from npm\n")
    model.script = steps(bash("type -p greet wave || echo neither"))
    assert outcome(product.session(environment=made)) == "neither\n"


def test_an_install_into_the_user_s_environment_lasts_for_the_session_and_leaves_theirs_alone(model, project, registry):
    venv = project.parent / "venv"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", "--system-site-packages", venv], check=True)
    env = {**clean_env(model, project.parent / "home"), "VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:/usr/bin"}

    def run(command, *flags):
        model.script = in_turn(bash(command))
        words = [binary(), "run", "--model", "claude-sonnet-4-5", "--allow-host", "127.0.0.2", *flags, "go"]
        done = subprocess.run(words, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return re.search(r"sesn_\w+", done.stdout)[0]

    session = run(f"python -m pip install -q {registry.url}{WHEEL}", "--json")
    assert "there only for you" in model.turns[-1].text
    run("greet", "--json", "--resume", session)
    assert model.turns[-1].results[-1] == "hello from pip\n"
    assert not list(venv.rglob("greet*"))


def test_without_isolation_packages_are_refused(model, tmp_path):
    model.script = steps(bash("true"))
    with closing(Product(model, tmp_path, "--sandbox", "none")) as product:
        assert "`none` cannot install" in outcome(product.session(environment=environment(product, pip=["six"])))


@pytest.mark.parametrize(
    ("manager", "name"),
    [("pip", "--index-url=x"), ("pip", ""), ("pip", "a\nb"), ("npm", "../x"), ("apt", "vim-"), ("apt", "a b")],
)
def test_a_name_that_is_not_a_package_is_refused(shared, manager, name):
    with pytest.raises(anthropic.BadRequestError, match=rf"config\.packages\.{manager}"):
        environment(shared, **{manager: [name]})


def test_packages_need_the_registries_and_an_update_keeps_the_lists_it_leaves_out(shared):
    with pytest.raises(anthropic.BadRequestError, match="allow_package_managers"):
        environment(shared, managers=False, pip=["six"])
    made, update = environment(shared, pip=["six>=1, <2"]), shared.api.environments.update
    packages = update(made.id, config={"type": "cloud", "packages": {"npm": ["@a/b@1"]}}).config.packages
    assert (packages.pip, packages.npm) == (["six>=1, <2"], ["@a/b@1"])
    with pytest.raises(anthropic.BadRequestError, match="allow_package_managers"):
        update(made.id, config={"type": "cloud", "networking": {"type": "limited", "allow_package_managers": False}})
