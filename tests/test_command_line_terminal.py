"""The chat, and the questions that are asked on a terminal."""

import os
import pty
import select
import subprocess
from contextlib import contextmanager, suppress

from rig import Call, Reply, bash, binary, free_port, in_turn, say, steps, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.services import Host

MODEL = ("--model", "claude-sonnet-4-5")


class Terminal:
    def __init__(self, keyboard, process):
        self.keyboard, self.process, self.unread = keyboard, process, b""

    def expect(self, text):
        """Waits for `text`, and returns what came before it."""

        def has_come():
            with suppress(OSError):
                while select.select([self.keyboard], [], [], 0)[0]:
                    self.unread += os.read(self.keyboard, 65536)
            return text.encode() in self.unread

        wait_for(has_come, repr(text))
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def answer(self, question, keys):
        before = self.expect(question)
        os.write(self.keyboard, keys.encode())
        return before

    def enter(self, line):
        """Types at the chat's prompt, which begins by switching bracketed paste on."""
        return self.answer("\x1b[?2004h", line + "\r")


@contextmanager
def on_terminal(model, project, *args):
    data, (keyboard, device) = project.parent / "data", pty.openpty()
    command = ["setsid", "--ctty", binary(), *args, *MODEL, "--data-dir", str(data)]
    env = {**clean_env(model, project.parent / "home"), "TERM": "xterm"}
    with subprocess.Popen(command, cwd=project, env=env, stdin=device, stdout=device, stderr=device) as process:
        os.close(device)
        try:
            yield Terminal(keyboard, process)
        finally:
            kill_together(processes_of(data))
            os.close(keyboard)


def test_an_approval_shows_the_whole_call_and_takes_a_yes_or_a_reason(model, project):
    model.script = steps(bash("true\ntouch one"), bash("touch two"), say("Over."))
    with on_terminal(model, project, "run", "--interventions", "ask", "go") as terminal:
        assert "touch one" in terminal.answer("Run it?", "y\r")
        terminal.answer("Run it?", "not that one\r")
        terminal.expect("To go on")
        assert terminal.process.wait() == 0
    assert [path.name for path in project.iterdir() if path.is_file()] == ["one"]
    assert "not that one" in model.turns[2].results[1]


def test_an_unlisted_host_is_asked_about(model, project):
    host = Host()
    model.script = steps(bash(f"curl -s {host.url}/"))
    with on_terminal(model, project, "run", "go") as terminal:
        terminal.expect(f"reach {host.url.removeprefix('http://')}?")
        assert not host.hits
        terminal.answer("[y/N]", "y\r")
        terminal.expect("To go on")
    assert len(host.hits) == 1


def test_a_service_on_this_machine_is_asked_about_when_a_client_tries_it(model, project):
    with Host(address="127.0.0.1") as host:
        port = host.url.rpartition(":")[2]
        model.script = steps(bash(f"curl -s localhost:{free_port()}; curl -s localhost:{port}"))
        with on_terminal(model, project, "run", "go") as terminal:
            assert "[y/N]" not in terminal.expect(f"reach localhost:{port}?")
            assert not host.hits
            terminal.answer("[y/N]", "y\r")
            terminal.expect("To go on")
    assert model.turns[1].results == ["hello from the host"]


def test_consent_to_a_project_s_file_lasts_until_it_changes(model, project):
    (project / "reinsman.toml").write_text("allowed_hosts = ['one.test']")
    with on_terminal(model, project, "run", "go") as terminal:
        assert "reach one.test" in terminal.answer("Trust it", "y\r")
        terminal.expect("To go on")
    with on_terminal(model, project, "run", "go") as terminal:
        assert "Trust it" not in terminal.expect("To go on")
    (project / "reinsman.toml").write_text("allowed_hosts = ['two.test']")
    with on_terminal(model, project, "run", "go") as terminal:
        terminal.answer("Trust it", "\r")
        assert terminal.process.wait() == 2


def test_a_chat_renders_shows_diffs_is_interrupted_and_changes_its_model(model, project):
    (project / "a.txt").write_text("old\n")
    edit = Call("edit", {"file_path": "a.txt", "old_string": "old", "new_string": "new"})
    model.script = in_turn(
        Reply(calls=[edit]), say("It is **fixed**: 2 * 3 * 4 &#27;[2J."), bash("sleep 600"), say("Again.")
    )
    with on_terminal(model, project, "--interventions", "ask") as terminal:
        terminal.enter("fix it")
        assert "- old" in terminal.answer("Run it?", "y\r")
        shown = terminal.enter("wait")
        assert all(part in shown for part in ("+ new", "\x1b[1mfixed", "2 * 3 * 4 ␛[2J", "$0.0"))
        terminal.answer("Run it?", "\x03")
        assert "Stopped: interrupted" in terminal.enter("/model claude-opus-4-5")
        terminal.enter("/compact")
        assert "compacted" in terminal.enter("\x1b[A" * 4)
        assert "Again." in terminal.enter("/exit")
        terminal.expect("reinsman --resume sesn_")
        assert terminal.process.wait() == 0
    assert model.turns[-1].body["model"] == "claude-opus-4-5"
    assert "fix it" in str(model.turns[-1].body["messages"][-1])


def test_the_chat_calls_a_skill_by_its_name(model, project):
    (project / ".agents/skills/ship").mkdir(parents=True)
    (project / ".agents/skills/ship/SKILL.md").write_text("---\ndescription: Ships\n---\nTag it first.")
    with on_terminal(model, project) as terminal:
        terminal.enter("/shop")
        assert "no such command" in terminal.enter("/ship now")
        terminal.enter("/exit")
    (request,) = model.turns
    assert "Tag it first." in request.text


def test_undo_takes_back_turn_by_turn_asks_on_a_clash_and_can_be_redone(model, project):
    model.script = in_turn(bash("touch made"), say("Made."), say("Only talk."))
    with on_terminal(model, project) as terminal:
        terminal.enter("make it")
        terminal.expect("$0.0")
        (project / "mine").touch()
        terminal.enter("talk")
        terminal.enter("/undo")
        terminal.expect("changed no file")
        (project / "made").write_text("by hand")
        terminal.enter("/undo")
        terminal.answer("or [c]ancel?", "o\n")
        terminal.expect("D made")
        terminal.enter("/undo")
        terminal.expect("nothing to undo")
        terminal.enter("/redo")
        terminal.expect("A made")
    assert ((project / "made").read_text(), (project / "mine").exists()) == ("by hand", True)
