"""What is particular to sandboxes that an engine makes. scripts/test-backends runs this beside each real one."""

import json
import os
import shutil
import warnings
from contextlib import closing

import psutil
import pytest

from rig import Product, Session, bash, cli, engine, in_turn, steps, wait_for
from rig.cluster import Postgres
from test_packages import WHEEL, Registry, environment

if not engine.BACKEND:
    warnings.warn("Docker, Podman, Kubernetes and SSH were NOT TESTED: run scripts/test-backends", stacklevel=1)
    pytest.skip("no engine", allow_module_level=True)


def only(*backends):
    return pytest.mark.skipif(engine.BACKEND not in backends, reason=f"only for {' and '.join(backends)}")


def running(command):
    """`with-engine` shows no process but those of the tests and the engine."""

    def matches():
        return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == command.split()]

    return wait_for(matches, command, seconds=60)[0]


def with_sandbox(product, model):
    """A session that has run a command, and the engine's name for its sandbox."""
    before, session = engine.sandboxes(), product.session()
    session.run(model, "echo kept >note")
    (name,) = engine.sandboxes() - before
    return session, name


def doctor(model, project, *flags):
    lines = cli(model, project, "doctor", "--json", *flags).stdout.splitlines()
    return {finding["name"]: finding for finding in map(json.loads, lines)}


def test_a_command_and_its_shell_outlive_the_server(product, model):
    model.script = steps(bash("WORD=kept; echo x >>count; sleep 2.01; echo built"), bash("echo $WORD; wc -l <count"))
    session = product.session()
    session.tell()
    running("sleep 2.01")
    product.restart()
    session.idle(60)
    assert session.results() == ["built\n", "kept\n1\n"]


def test_a_lost_sandbox_fails_its_call_and_the_next_has_what_earlier_calls_made(product, model):
    model.script = steps(bash("echo kept >note"), bash("sleep 603"), bash("cat note"))
    session = product.session()
    session.tell()
    hand = next(process for process in running("sleep 603").parents() if process.name() == "hand")
    hand.kill()
    session.idle(60)
    assert [result.is_error for result in session.events("agent.tool_result")] == [False, True, False]
    assert session.results()[2] == "kept\n"


def test_deleting_a_session_removes_a_sandbox_that_an_earlier_server_left(product, model):
    session, name = with_sandbox(product, model)
    product.restart()
    product.api.sessions.delete(session.id)
    wait_for(lambda: name not in engine.sandboxes(), "the sandbox to be removed", seconds=10, every=0.3)


def test_the_sandbox_of_a_dead_server_ends_and_is_collected(model, tmp_path, project):
    with closing(Product(model, tmp_path / "server", "--sandbox-linger", "3")) as product:
        _, name = with_sandbox(product, model)
        product.kill()
        if engine.BACKEND == "kubernetes":
            # A pod that has ended stays until some process starts another.
            engine.output("kubectl", "wait", "--for=jsonpath={.status.phase}=Succeeded", f"pod/{name}")
            doctor(model, project)
        wait_for(lambda: name not in engine.sandboxes(), "the sandbox to be removed", every=0.3)


@only("ssh")
def test_what_a_restart_of_the_host_left_is_collected_and_a_live_sandbox_is_not(product, model, project):
    _, name = with_sandbox(product, model)
    left = engine.ssh_directory() / "reinsman-0.left"
    left.mkdir()
    shutil.chown(left, "guest")
    for directory in (left, engine.ssh_directory() / name):
        os.utime(directory, (0, 0))
    doctor(model, project)
    wait_for(lambda: not left.exists(), "the directory to be removed")
    assert name in engine.sandboxes()


def test_another_node_takes_over_the_call_the_shell_and_the_files(model, tmp_path):
    with closing(Postgres("fsync=off")) as postgres:
        (tmp_path / "blobs").mkdir()
        flags = (
            "--database-url",
            postgres.new_database(),
            "--blob-url",
            f"file://{tmp_path}/blobs",
            "--lease-seconds=2",
        )
        with (
            closing(Product(model, tmp_path / "a", *flags)) as first,
            closing(Product(model, tmp_path / "b", *flags)) as second,
        ):
            # No snapshot can be what carries the files.
            session = first.session(first.agent({"snapshots": False}))
            session.run(model, "WORD=kept; echo one >note")
            model.script = in_turn(bash("sleep 2.02; echo two >>note; echo built"))
            session.tell()
            running("sleep 2.02")
            first.kill()
            moved = Session(second.api, session.id)
            wait_for(lambda: len(moved.events("session.status_idle")) == 2, "the turn to end", seconds=60)
            assert moved.results()[-1] == "built\n"
            assert (second.data / "sandboxes" / session.id / "workspace/note").read_text() == "one\ntwo\n"
            first.start()
            wait_for(lambda: not (first.data / "sandboxes" / session.id).exists(), "the old copy to be erased")
            assert (moved.run(model, "echo $WORD; cat note"), moved.errors()) == ("kept\none\ntwo\n", [])


def test_an_environments_packages_are_installed_once_and_apt_is_refused(product, model):
    with Registry() as registry:
        made = environment(product, pip=[registry.url + WHEEL])
        model.script = steps(bash("greet"))
        for session in (product.session(environment=made), product.session(environment=made)):
            session.turn(seconds=90)
            assert session.results() == ["hello from pip\n"]
        assert [hit.path for hit in registry.hits].count(WHEEL) == 1
    assert "`apt` packages; put them in" in product.session(environment=environment(product, apt=["jq"])).run(
        model, "jq"
    )


@only("docker", "podman", "kubernetes")
def test_commands_get_the_images_programs_and_variables(product, model):
    assert product.session().run(model, "echo $IMAGE; [[ $PATH = */opt/image/bin:* ]] && echo path") == "test\npath\n"


@only("docker", "podman")
def test_run_works_in_the_directory_and_leaves_no_container(model, project):
    before, model.script = engine.sandboxes(), steps(bash("echo $IMAGE >made"))
    assert cli(model, project, "run", "--model", "claude-sonnet-4-5", "go").returncode == 0
    assert ((project / "made").read_text(), engine.sandboxes() - before) == ("test\n", set())


@only("docker", "podman")
def test_the_engine_has_limits_behind_the_watchdogs(model, tmp_path):
    with closing(Product(model, tmp_path, "--sandbox-memory=256", "--sandbox-processes=100")) as product:
        _, name = with_sandbox(product, model)
        limits = engine.output(
            engine.BACKEND, "inspect", "--format={{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}", name
        )
        assert limits.split() == [str(512 << 20), "164"]


@only("kubernetes")
def test_a_pod_has_the_runtime_class_that_was_named(model, tmp_path):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "special"}, "handler": "runc"}
    engine.output("kubectl", "apply", "--filename=-", stdin=json.dumps(kind))
    with closing(Product(model, tmp_path, "--sandbox-runtime=special", "--sandbox-memory=256")) as product:
        _, name = with_sandbox(product, model)
        spec = json.loads(engine.output("kubectl", "get", "pod", name, "--output=json"))["spec"]
        assert (spec["runtimeClassName"], spec["containers"][0]["resources"]["limits"]) == (
            "special",
            {"memory": str(512 << 20)},
        )


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        pytest.param(
            "--sandbox-image=localhost/absent:1", "--sandbox-image", marks=only("docker", "podman", "kubernetes")
        ),
        pytest.param("--sandbox-runtime=absent", "absent", marks=only("docker", "podman", "kubernetes")),
        pytest.param("--sandbox-namespace=absent", "absent", marks=only("kubernetes")),
        pytest.param("--sandbox-host=nobody@far", "with a key", marks=only("ssh")),
    ],
)
def test_the_doctor_says_why_no_sandbox_starts_and_leaves_nothing(model, project, flag, said):
    before, finding = engine.sandboxes(), doctor(model, project, flag)["sandbox"]
    assert (finding["ok"], engine.sandboxes() - before) == (False, set())
    assert said in f"{finding['detail']} {finding['remedy']}"
