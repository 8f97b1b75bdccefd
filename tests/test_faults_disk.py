"""The data directory's disk fills up or turns read-only, and later recovers."""

from contextlib import closing

import anthropic
import pytest

from rig import Product, bash, message, say, steps, wait_for
from rig.disk import Disk


@pytest.fixture
def disk(request, tmp_path, monkeypatch):
    with closing(Disk(tmp_path / "data", mebibytes=getattr(request, "param", 64))) as disk:
        monkeypatch.setenv("REINSMAN_BIN", disk.launcher(tmp_path / "launcher"))
        yield disk


@pytest.fixture
def product(model, tmp_path, disk):
    with closing(Product(model, tmp_path)) as product:
        yield product


def failure(response):
    assert (response.status_code, response.json()["error"]["type"]) == (500, "api_error")
    return response.json()["error"]["message"]


def upload(product):
    return product.http.post("/v1/files", files={"file": ("data", b"content")})


def end_command(product, command):
    wait_for(lambda: product.runs(command), command)
    next(it for it in product.sandboxes() if it.status() != "zombie" and it.cmdline() == command.split()).kill()


@pytest.mark.parametrize("log_is_full_too", [False, True])
def test_a_full_disk_refuses_writes_holds_up_turns_and_loses_nothing(product, model, disk, log_is_full_too):
    if log_is_full_too:
        (product.root / "server.log").unlink()
        (product.root / "server.log").symlink_to("/dev/full")
        product.restart()
    model.script = steps(bash("echo x >> count; sleep 600 & wait; echo built"), bash("wc -l < count"))
    session = product.session(initial_events=[message("kept")])
    wait_for(lambda: product.runs("sleep 600") and len(session.events("agent.tool_use")), "the command")
    before = session.events()
    disk.fill()

    refused = product.http.post(f"/v1/sessions/{session.id}/events", json={"events": [message("refused")]})
    assert "disk is full" in failure(refused)
    assert "No space left" in failure(upload(product))
    with product.api.sessions.events.stream(session.id) as stream:
        end_command(product, "sleep 600")
        with pytest.raises(anthropic.APIError, match="disk is full"):
            list(stream)
    assert session.events() == before

    disk.free()
    assert session.idle().type == "end_turn"
    assert [result.split()[-1] for result in session.results()] == ["built", "1"]
    assert upload(product).status_code == 200
    events = session.events()
    product.restart()
    assert session.events() == events
    assert len(session.events("user.message")) == 1


def test_no_model_is_paid_again_and_again_while_the_disk_is_full(product, model, disk):
    def fill_once(request):
        model.script = steps(say("stored"))
        disk.fill()
        return say("lost")

    model.script = fill_once
    session = product.session(initial_events=[message()])
    wait_for(lambda: (product.root / "server.log").read_text().count("is held up") >= 4, "four attempts")
    assert len(model.turns) == 1
    disk.free()
    assert (session.idle().type, session.answer()) == ("end_turn", "stored")


def test_a_full_disk_lets_sessions_be_interrupted_and_deleted_and_no_more(product, model, disk):
    idle, running = product.session(), product.session()
    idle.run(model, "true")
    model.script = steps(bash("sleep 601"))
    running.tell()
    wait_for(lambda: product.runs("sleep 601"), "the command")
    disk.fill()
    assert "disk is full" in failure(product.http.post(f"/v1/sessions/{idle.id}/events", json={"events": [message()]}))
    running.send({"type": "user.interrupt"})
    running.idle()
    assert not product.runs("sleep 601")
    for session in (running, idle):
        disk.fill()
        product.api.sessions.delete(session.id)
        assert not (disk.files / "sandboxes" / session.id).exists()

    assert (disk.files / "reserve").stat().st_size < 4 << 20
    disk.free()
    product.session().run(model, "true")
    assert (disk.files / "reserve").stat().st_size == 4 << 20


def test_a_session_is_deleted_from_the_command_line_on_a_full_disk(product, model, disk):
    session = product.session()
    session.run(model, "touch file")
    product.close()
    disk.fill()
    product.command("sessions", "delete", session.id)
    assert not (disk.files / "sandboxes" / session.id).exists()
    disk.free()
    product.start()
    assert list(product.api.sessions.list()) == []


@pytest.mark.parametrize("disk", [1024], indirect=True)
@pytest.mark.parametrize(
    "command",
    [
        "cat /dev/zero > big",
        "cat /dev/zero > big & wait",
        "while :; do head -c 30M /dev/zero > big$RANDOM; done",
        "printf -v line %01000000d 0; while :; do echo $line >> big; done",
        "fallocate -l 990M big || while :; do fallocate -l 8M big$RANDOM; done",
    ],
)
def test_a_sandbox_that_uses_up_the_disk_is_stopped_and_others_go_on(product, model, disk, command):
    greedy, other = product.session(), product.session()
    other.run(model, "sleep 602 &")
    assert "almost full" in greedy.run(model, command)
    assert "almost full" in greedy.run(model, "cat /dev/zero > big-again")
    assert other.run(model, "head -c 2M /dev/zero > small; wc -c < small").strip() == str(2 << 20)
    assert product.runs("sleep 602")
    greedy.run(model, "rm big*")
    assert greedy.run(model, "head -c 100M /dev/zero > big && echo written").strip() == "written"


@pytest.mark.parametrize("disk", [1024], indirect=True)
def test_the_shell_of_a_command_that_was_stopped_lives(product, model):
    session = product.session()
    assert "almost full" in session.run(model, "N=7; cat /dev/zero > big; rm big")
    assert session.run(model, "echo $N").strip() == "7"


def test_a_disk_that_turns_read_only_fails_calls_and_uploads_until_it_is_writable(product, model, disk):
    session, doomed = product.session(), product.session()
    doomed.run(model, "touch private")
    disk.cover()
    assert "Read-only file system" in session.run(model, "echo early")
    assert "Read-only file system" in failure(upload(product))
    product.api.sessions.delete(doomed.id)

    disk.uncover()
    assert session.run(model, "echo late").strip() == "late"
    assert upload(product).status_code == 200
    product.restart()
    wait_for(lambda: not (disk.files / "sandboxes" / doomed.id).exists(), "the deleted session's files to go")


def test_a_server_does_not_start_on_a_read_only_disk_and_says_why(product, model, disk):
    session = product.session()
    session.run(model, "echo kept > file")
    product.close()
    wait_for(lambda: not product.sandboxes(), "the sandbox to end")
    disk.protect()
    refused = product.command("serve", "--listen", "127.0.0.1:0")
    assert refused.returncode == 1
    assert f"{product.data}: Read-only file system" in refused.stderr
    disk.unprotect()
    product.start()
    assert session.run(model, "cat file").split()[-1] == "kept"


def test_a_server_that_is_restarted_on_a_full_disk_can_be_read(product, model, disk):
    session = product.session()
    session.turn()
    events = session.events()
    disk.fill()
    product.restart()
    assert session.events() == events
    disk.free()
    assert session.turn().type == "end_turn"


@pytest.mark.parametrize("disk", [256], indirect=True)
def test_outputs_are_not_collected_into_the_last_room(product, model):
    session = product.session()
    session.run(model, "cd /mnt/session/outputs; head -c 130M /dev/zero > large; echo 1 > small")
    assert [file.filename for file in product.api.files.list(scope_id=session.id)] == ["small"]
    assert "almost full" in session.errors()[0].message
