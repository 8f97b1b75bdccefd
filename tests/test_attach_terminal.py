"""Leaving the chat in mid-turn, and joining a session from terminals."""

import re
import signal
import threading
from contextlib import ExitStack

import pytest

from rig import ASK_FIRST, Call, Reply, Session, bash, confirmation, in_turn, say, steps, wait_for
from rig.product import processes_of
from rig.window import Window
from test_attach import ASK, HELD, MODEL, awaited_call, until_said, user

__all__ = ["user"]

IDLE = " tokens · $"
QUESTION = "Run it?"


class NamedWindow(Window):
    def __init__(self, name, *args):
        self.name = name
        super().__init__(*args)

    def tmux(self, *args, text=""):
        # The last socket that is named counts.
        return super().tmux("-S", f"{self.name}.socket", *args, text=text)


@pytest.fixture
def terminal(model, user):
    """Opens one more terminal in the project, and runs a command in it."""
    with ExitStack() as opened:

        def terminal(*args, env=""):
            window = NamedWindow(len(list(user.project.parent.glob("*.socket"))), model, user.project)
            opened.callback(window.tmux, "start-server", ";", "kill-server")
            window.enter(env)
            window.start(*args)
            return window

        yield terminal


def chats(user):
    """The processes of the chat that began with "do it"."""
    return [it for it in processes_of(user.data) if "do it" in (it.info["cmdline"] or [])]


def back_at_the_shell(window):
    wait_for(lambda: window.text.endswith("shell$\n"), "the shell's prompt")


@pytest.mark.parametrize("leaves", [("send-keys", "C-d"), ("kill-server",)])
def test_leaving_the_chat_in_mid_turn_lets_its_command_go_on(model, user, terminal, leaves):
    model.script = steps(bash(HELD), say("All done."))
    chat = terminal(*MODEL, "do it")
    user.wait_for_file("began")
    chat.tmux(*leaves)
    wait_for(lambda: len(chats(user)) == 1, "the parent to exit")
    if leaves[0] == "send-keys":
        chat.shows("To come back: reinsman attach sesn_")
        back_at_the_shell(chat)
        chat.enter("echo sta''tus $?")
        chat.shows("status 0")
    (user.project / "go").touch()
    assert user.run("attach")[:2] == (0, "All done.\n")
    assert [(user.project / name).read_text() for name in ("began", "made")] == ["once\n"] * 2
    user.wait_until_alone()


def test_an_approval_outlives_the_chat_and_the_first_of_two_terminals_answers_it(model, user, terminal):
    model.script = in_turn(bash("echo $FRUIT >> made"), say("All done."), bash("echo a''gain; sleep 600"))
    chat = terminal(*MODEL, *ASK, "--env", "FRUIT=quince", "do it")
    chat.shows(QUESTION)
    chat.press("C-d")
    back_at_the_shell(chat)
    first, second = terminal("attach"), terminal("attach", re.search(r"sesn_\w{20}", chat.text.replace("\n", ""))[0])
    for window in (first, second):
        assert "> do it" in window.shows(QUESTION)
    second.enter("y")
    for window in (first, second):
        window.shows("All done.")
        window.shows(IDLE)
    assert (user.project / "made").read_text() == "quince\n"

    first.enter("/undo")
    first.shows("only the process that holds the session")
    first.enter("once more")
    assert "> once more" in second.shows(QUESTION, 2)
    second.enter("y")
    first.shows("• bash", 2)
    second.press("C-d")
    back_at_the_shell(second)
    first.press("Escape")
    first.shows("Stopped: interrupted")
    first.press("C-d")
    user.wait_until_alone()


@pytest.mark.parametrize("is_served", [False, True])
def test_a_message_that_is_typed_while_an_approval_waits_outlives_its_terminal(
    model, user, product, terminal, is_served
):
    is_typed = threading.Event()
    model.script = lambda request: is_typed.wait(60) and steps(bash("true"), say("All done."))(request)
    if is_served:
        session = product.session(product.agent(tools=[ASK_FIRST]))
        session.tell()
    else:
        session = Session(product.api, user.detach(*ASK, "go"))
    where = ["--server", product.url] * is_served
    chat = terminal("attach", session.id[:-4], *where, env=f"export REINSMAN_API_KEY={product.key}")
    chat.shows("Esc interrupts")
    chat.type("mind the quinces")
    chat.shows("> mind the quinces")
    is_typed.set()
    chat.shows("A question for you follows")
    chat.type("\r\x04")
    back_at_the_shell(chat)
    wait_for(lambda: len(session.events("user.message")) == 2, "the message to be stored")
    session.send(confirmation(awaited_call(session)))
    wait_for(lambda: "mind the quinces" in model.turns[-1].text, "the message to be read")


@pytest.mark.parametrize("has_left", [False, True])
def test_an_attached_terminal_answers_the_models_question(model, user, product, terminal, has_left):
    ask = {"question": "Which fruit?", "options": ["quince", "medlar"]}
    model.script = steps(Reply(calls=[Call("ask_user", ask)]), say("All done."))
    chat = terminal(*MODEL, *ASK, "do it")
    chat.shows("Your answer?")
    if has_left:
        chat.press("C-d")
        back_at_the_shell(chat)
        until_said(user.start("attach"), "The model asks: Which fruit?")
    where = ["--server", product.url] * has_left
    other = terminal("attach", *where, env=f"export REINSMAN_API_KEY={product.key}")
    other.shows("Your answer?")
    other.enter("2")
    assert QUESTION not in other.shows("All done.")
    assert [request.results for request in model.turns] == [[], ["medlar"]]
    if not has_left:
        assert "settled elsewhere" in chat.shows("All done.")


def test_a_chat_shows_a_turn_that_the_api_starts_and_runs_it_by_its_own_rules(model, user, product, terminal):
    model.script = in_turn(say("First."), bash("touch made"), say("Second."))
    assert user.run("run", *MODEL, "go")[0] == 0
    session = Session(product.api, product.api.sessions.list().data[0].id)
    chat = terminal("--resume", session.id, *ASK)
    chat.shows("· claude-")
    session.tell("from afar")
    assert "> from afar" in chat.shows(QUESTION)
    session.send(confirmation(awaited_call(session)))
    chat.shows("Second.")
    assert (user.project / "made").exists()


def test_the_question_of_a_run_goes_away_when_the_api_answers_it(model, user, product, terminal):
    model.script = steps(bash("touch made"), say("All done."))
    run = terminal("run", *MODEL, *ASK, "go")
    run.shows(QUESTION)
    session = Session(product.api, product.api.sessions.list().data[0].id)
    session.send(confirmation(awaited_call(session), "deny", deny_message="not today"))
    assert "settled elsewhere" in run.shows("To go on")
    assert "not today" in model.turns[1].results[0]
    assert not (user.project / "made").exists()


def test_attach_is_the_chat_on_a_servers_session(model, product, terminal):
    model.script = in_turn(say("First."), bash("echo $((6 * 7))"), say("Second."), bash("sleep 600"))
    session = product.session(product.agent(tools=[ASK_FIRST]))
    session.turn("from the SDK")
    chat = terminal("attach", session.id, "--server", product.url, env=f"export REINSMAN_API_KEY={product.key}")
    assert "> from the SDK" in chat.shows("First.")
    chat.enter("from the terminal")
    chat.shows(QUESTION)
    chat.enter("y")
    assert "42" in chat.shows("Second.")
    chat.shows(IDLE)
    session.tell("and again")
    chat.shows(QUESTION, 2)
    chat.press("Escape")
    chat.shows("Stopped: interrupted")
    assert session.retrieve().status == "idle"


@pytest.mark.parametrize("has_left", [False, True])
def test_terminating_the_chat_ends_its_work(model, user, terminal, has_left):
    model.script = steps(bash(HELD))
    chat = terminal(*MODEL, "do it")
    user.wait_for_file("began")
    if has_left:
        chat.press("C-d")
        back_at_the_shell(chat)
    running = chats(user)
    (outermost,) = [it for it in running if it.parent() not in running]
    outermost.send_signal(signal.SIGTERM)
    user.wait_until_alone()


def test_the_chat_can_be_suspended_and_brought_back(model, terminal):
    model.script = steps(say("Still here."))
    chat = terminal(*MODEL)
    chat.shows("· claude-")
    chat.press("C-z")
    back_at_the_shell(chat)
    chat.enter("fg")
    wait_for(lambda: "· claude-" in chat.text.splitlines()[-1], "the input line")
    chat.enter("hello")
    chat.shows("Still here.")
