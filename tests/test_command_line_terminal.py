"""The questions that are asked on a terminal, and the bytes that the chat writes to one."""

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


@contextmanager
def on_terminal(model, project, *args, term="xterm", env=None):
    data, (keyboard, device) = project.parent / "data", pty.openpty()
    command = ["setsid", "--ctty", binary(), *args, *MODEL, "--data-dir", str(data)]
    env = {**clean_env(model, project.parent / "home"), "TERM": term, **(env or {})}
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


def test_a_chat_needs_no_answer_of_the_terminal_and_sends_it_no_sequence_of_the_model_s(model, project):
    sequence = "\x1b]0;title\x07"
    ask = Call("ask_user", {"question": sequence, "options": [sequence]})
    model.script = in_turn(
        bash(f"printf '{sequence}'; until [ -e go ]; do sleep 0.05; done"),
        Reply(text=f"It is **fixed**: 2 * 3 * 4 &#27;[2J {sequence}", calls=[ask]),
    )
    with on_terminal(model, project, "fix it") as terminal:
        shown = terminal.expect("  ␛]0;title")
        (project / "go").touch()
        shown += terminal.answer("Your answer?", "\x03")
        shown += terminal.answer("Stopped: interrupted", "/exit\r")
        terminal.expect("reinsman --resume sesn_")
        assert terminal.process.wait() == 0
    assert all(part in shown for part in ("\x1b[1mfixed", "2 * 3 * 4 ␛[2J"))
    assert "\x1b]" not in shown


def test_a_chat_works_line_by_line_on_a_terminal_that_cannot_be_redrawn(model, project):
    model.script = steps(bash("touch made"), say("Made."))
    with on_terminal(model, project, "--interventions", "ask", term="dumb") as terminal:
        shown = terminal.answer("> ", "make it\r") + terminal.answer("Run it?", "y\r")
        shown += terminal.expect("Made.") + terminal.answer("> ", "\x04") + terminal.expect("To go on")
        assert terminal.process.wait() == 0
    assert (project / "made").exists()
    assert "\x1b" not in shown
