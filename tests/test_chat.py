"""The chat, as a person sees it in a real terminal."""

import base64
import json
import re

import pytest

from rig import Call, Reply, bash, cli, free_port, in_turn, say, steps, wait_for
from rig.window import window as open_window

MODEL = ("--model", "claude-sonnet-4-5")
IDLE = " tokens · $"  # in the line that ends a turn
UNTIL_TOLD = "until [ -e go ]; do sleep 0.05; done"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def window(model, project):
    with open_window(model, project) as window:
        yield window


def start(window, *args):
    window.start(*MODEL, *args)
    return window.shows("· claude-")


def said(request):
    return json.dumps(request.body["messages"], ensure_ascii=False)


def session_of(done):
    return re.search(r"sesn_\w+", done.stderr)[0]


def test_lines_typed_during_a_turn_join_the_next_request_and_a_draft_outlives_it(model, project, window):
    model.script = steps(bash(f"seq 100 108; {UNTIL_TOLD}"), say("Over."))
    start(window, "do it")
    assert "  103" not in window.shows("  104\n  105\n  106\n  107\n  108\n")
    window.type("use quince\rand medlar\rhalf a li")
    window.shows("waiting: and medlar\n> half a li")
    (project / "go").touch()
    screen = window.shows(IDLE)
    assert all(word in said(model.turns[1]) for word in ("use quince", "and medlar"))
    assert "… 4 earlier lines\n  104" in screen
    assert "> use quince\n> and medlar\nOver." in screen
    assert "waiting" not in screen
    assert re.search(r"> half a li\n  \$0\.\d+ · \d% of the window", window.shows("> half a li"))


def test_escape_interrupts_and_a_waiting_message_is_taken_up_and_can_be_interrupted_too(model, window):
    model.script = in_turn(bash("echo o''ne; sleep 600"), *[bash("echo t''wo; sleep 600")] * 2)
    start(window, "do it")
    window.shows("  one")
    window.enter("the other way")
    window.shows("waiting: the other way")
    window.press("Escape")
    window.shows("  two")
    assert "the other way" in said(model.turns[-1])
    window.press("Escape")
    window.shows("Stopped: interrupted", 2)


def test_a_command_that_needs_the_turn_s_end_waits_for_it_in_order(model, project, window):
    model.script = in_turn(bash(UNTIL_TOLD), say("First."), say("Second."))
    start(window, "about quince")
    window.shows("• bash")
    window.type("/model opus\r/clear\rabout medlar\r")
    window.shows("waiting: /clear\n  waiting: about medlar")
    (project / "go").touch()
    assert "--resume sesn_" in window.shows("Second.")
    assert "quince" not in said(model.turns[-1])
    assert re.fullmatch(r"claude-opus-\d-\d", model.turns[-1].body["model"])


def test_chinese_a_long_paste_and_a_resize_leave_one_input_line(model, window):
    answer = "这是一段很长的中文回答，" * 8
    model.script = steps(say(answer))
    start(window)
    window.enter("!seq 30")
    window.shows("The model gets this")
    window.type("请看" * 25 + "错")
    window.press("BSpace")
    pasted = "".join(f"第 {n} 行\tline\n" for n in range(3000))
    window.paste(pasted)
    window.shows("> " + "请看" * 19 + "\n  " + "请看" * 6 + "[paste 1: 3000 lines]")
    window.resize(40, 12)
    window.shows("> " + "请看" * 9 + "\n  " + "请看" * 9 + "\n")
    window.resize(100, 30)
    assert window.shows("> " + "请看" * 24 + "\n  请看[paste").count("> 请") == 1
    window.press("Enter")
    assert answer in window.shows(IDLE).replace("\n", "")
    assert json.dumps("请看" * 25 + pasted, ensure_ascii=False)[:-1] in said(model.turns[0])


def test_tab_completes_files_which_are_attached_with_images(model, project, window):
    (project / "src/deep").mkdir(parents=True)
    (project / "src/deep/my notes.txt").write_text("the word is quince")
    (project / "shot one.png").write_bytes(PNG)
    (project.parent / "private").write_text("medlar")
    (project / "link").symlink_to(project.parent / "private")
    start(window)
    window.type("看@notes\tand @link, me@example.com ")
    window.paste(f"'{project}/shot one.png'")
    window.press("Enter")
    screen = window.shows(IDLE)
    assert "Attached src/deep/my notes.txt" in screen
    assert "link is not attached" in screen
    assert "the word is quince" in said(model.turns[0])
    assert base64.b64encode(PNG).decode() in said(model.turns[0])
    assert "medlar" not in model.turns[0].text


def test_a_message_with_a_broken_image_is_given_back(model, project, window):
    (project / "a.png").write_text("no image")
    start(window)
    window.enter("see @a.png")
    window.shows("error: ")
    window.shows("> see @a.png")
    assert not model.turns


def test_a_skill_is_completed_and_called_by_its_name(model, project, window):
    (project / ".agents/skills/ship-it").mkdir(parents=True)
    (project / ".agents/skills/ship-it/SKILL.md").write_text("---\ndescription: Ships\n---\nTag it first.")
    start(window)
    window.enter("/shop")
    window.shows("no such command")
    window.enter("/sh\tnow")
    window.shows(IDLE)
    (request,) = model.turns
    assert "Tag it first." in request.text


def test_the_user_s_own_command_is_shown_and_told_with_the_next_message(model, window):
    start(window)
    window.enter("!echo $((6 * 7)) failed >&2; exit 3")
    window.shows("  42 failed\nIt ended with exit status: 3.")
    window.enter("!echo be''gun; sleep 600")
    window.shows("  begun")
    window.press("C-c")
    window.shows("The model gets this", 2)
    assert not model.turns
    window.enter("why?")
    window.shows(IDLE)
    assert "42 failed" in said(model.turns[0])


def test_a_pasted_or_given_exclamation_mark_runs_nothing(model, project, window):
    start(window, "!touch made")
    window.shows(IDLE)
    window.paste("!touch made")
    window.press("Enter")
    window.shows(IDLE, 2)
    assert said(model.turns[-1]).count("!touch made") == 2
    assert not (project / "made").exists()


def test_an_interrupted_answer_stays_on_the_screen(model, window):
    model.script = steps(Reply(text="Half an answer", frames=lambda frames: frames[:-3], hang=True))
    start(window, "tell me")
    window.shows("Half an answer")
    window.press("Escape")
    assert "> tell me\nHalf an answer\nStopped" in window.shows("Stopped: interrupted")


def test_nothing_changes_until_a_plan_is_accepted(model, project, window):
    write = Reply(calls=[Call("write", {"file_path": "early", "content": "x"})])
    model.script = in_turn(write, bash("touch early"), say("Plan A."), say("Plan B."), bash("touch made"), say("Did."))
    start(window)
    window.enter("/plan make it")
    window.shows("Accept this plan?")
    window.enter("shorter")
    assert "planning · " in window.shows("Accept this plan?", 2) + window.shows("· claude-")
    window.enter("y")
    assert "planning · " not in window.shows(IDLE, 3)
    assert [path.name for path in project.iterdir() if path.is_file()] == ["made"]


def test_the_model_asks_and_takes_a_number_or_words(model, window):
    ask = {"question": "Which fruit?", "options": ["quince", "medlar"]}
    model.script = steps(Reply(calls=[Call("ask_user", ask)]), Reply(calls=[Call("ask_user", ask)]))
    start(window, "--interventions", "ask", "choose one")
    window.shows("  2. medlar\nYour answer?")
    window.enter("2")
    window.shows("Your answer?", 2)
    window.enter("a pear")
    window.shows(IDLE)
    assert model.turns[-1].results == ["medlar", "a pear"]


def test_always_approves_that_kind_of_call_and_no_other(model, project, window):
    others = ["touch three; mkdir no", "touch $(mkdir no)", "touch three > no", "X=1 touch no"]
    model.script = steps(bash("touch one"), bash("touch two"), *map(bash, others))
    start(window, "--interventions", "ask", "go on")
    window.shows("Always would allow `touch` in this chat.\nRun it?")
    window.enter("a")
    for asked, _ in enumerate(others, 2):
        window.shows("Run it?", asked)
        window.enter("not that")
    window.shows(IDLE)
    assert {path.name for path in project.iterdir()} - {".agent"} == {"one", "two"}
    assert "not that" in model.turns[-1].results[-1]


def test_a_half_written_line_is_never_taken_for_an_answer(model, project, window):
    model.script = steps(bash(UNTIL_TOLD), bash("touch made"))
    start(window, "--interventions", "ask", "go on")
    window.shows("Run it?")
    window.type("y\rdo it m")
    window.shows("> do it m")
    (project / "go").touch()
    window.shows("A question for you")
    window.enter("y")
    window.shows("Run it?", 2)
    window.enter("n")
    window.shows(IDLE)
    assert not (project / "made").exists()
    assert "do it my" in said(model.turns[2])


def test_diff_cost_models_compaction_and_history(model, project, window):
    (project / "a.txt").write_text("old\n")
    edit = Call("edit", {"file_path": "a.txt", "old_string": "old", "new_string": "new"})
    model.script = in_turn(Reply(calls=[edit]), say("Fixed."), say("Again."))
    start(window)
    window.enter("fix\\\rit")
    assert "  - old\n  + new" in window.shows(IDLE)
    window.type("/diff\r/cost\r/model\r/compact\r")
    screen = window.shows(IDLE, 2)
    assert "-old\n+new" in screen
    assert re.search(r"has cost \$0\.0*[1-9]", screen)
    assert re.search(r"haiku +claude-haiku", screen)
    assert "compacted" in screen
    window.enter("/exit")
    window.shows("shell$")
    start(window)
    window.type("fi")
    window.press("C-r", "Enter")
    window.shows("Again.")
    assert "fix\\nit" in said(model.turns[-1])


def test_undo_takes_back_turn_by_turn_asks_on_a_clash_and_can_be_redone(model, project, window):
    model.script = in_turn(bash("touch made"), say("Made."), say("Only talk."))
    start(window, "make it")
    window.shows(IDLE)
    (project / "mine").touch()
    window.enter("talk")
    window.shows(IDLE, 2)
    window.enter("/undo")
    window.shows("changed no file")
    (project / "made").write_text("by hand")
    window.enter("/undo")
    window.shows("or [c]ancel?")
    window.enter("o")
    window.shows("D made")
    window.enter("/undo")
    window.shows("nothing to undo")
    window.enter("/redo")
    window.shows("A made")
    assert ((project / "made").read_text(), (project / "mine").exists()) == ("by hand", True)


def test_a_session_is_picked_or_continued_and_its_conversation_shown(model, project, window):
    model.script = steps(bash("echo $((6 * 7))"), say("It is ripe."))
    cli(model, project, "run", *MODEL, "about quince")
    cli(model, project, "run", *MODEL, "about medlar")
    window.start("--resume")
    window.shows("about medlar\n    just now  about quince")
    window.press("Down", "Enter")
    screen = window.shows("% of the window")
    assert "> about quince\n• bash echo $((6 * 7))\n  42\nIt is ripe." in screen
    assert "medlar" not in screen
    window.enter("/resume")
    window.shows("which session?")
    window.enter("medl")
    window.shows("> about medlar")
    window.enter("and then?")
    window.shows(IDLE)
    window.press("C-d")
    window.shows("shell$")
    window.enter("stty -a | grep -o ' icanon\\| echo '")
    window.shows(" icanon\n echo\n")
    window.start("--continue")
    wait_for(lambda: "stty" not in window.tmux("capture-pane", "-p"), "a clear window")
    window.shows("> and then?\ndone")


def test_run_continues_this_directory_s_last_session(model, project):
    other = project.parent / "other"
    other.mkdir()
    assert "there is no session in" in cli(model, project, "run", "--continue", "which?").stderr
    cli(model, project, "run", *MODEL, "quince")
    cli(model, other, "run", *MODEL, "medlar")
    assert cli(model, project, "run", "--continue", "which?").returncode == 0
    assert "quince" in said(model.turns[-1])
    assert cli(model, project, "run", "--resume").returncode == 2


def test_the_start_of_an_id_names_a_session(model, project):
    model.script = steps(bash("seq 30; touch made; echo $((1 + 2)) failed"))
    done = cli(model, project, "run", *MODEL, "quince")
    assert "  30\n  3 failed" in done.stderr
    first, second = session_of(done), session_of(cli(model, project, "run", *MODEL, "medlar"))
    for command in ("sessions show", "sessions turns", "sessions diff", "sessions export", "undo -n", "run --resume"):
        assert cli(model, project, *command.split(), first[:20]).returncode == 0, command
    ambiguous = cli(model, project, "sessions", "delete", first[:7])
    assert (ambiguous.returncode, first in ambiguous.stderr, second in ambiguous.stderr) == (2, True, True)
    assert cli(model, project, "sessions", "delete", second[5:20]).returncode == 0
    assert "there is no session" in cli(model, project, "sessions", "show", second[:20]).stderr


def test_a_mistyped_command_gets_its_suggestion_and_a_sentence_is_a_prompt(model, window):
    window.start("sesions", "list")
    window.shows("'sessions'")
    window.start("docter")
    window.shows("'doctor'")
    assert not model.turns
    window.start("run the tests", *MODEL)
    window.shows(IDLE)
    assert "run the tests" in said(model.turns[0])


def test_a_second_terminal_sees_the_end_of_a_command_that_began_before_it_came(model, project, window):
    model.script = steps(bash(f"{UNTIL_TOLD}; seq 30"), say("Over."))
    start(window, "--interventions", "ask", "do it")
    window.shows("Run it?")
    window.tmux("new-window", "-c", str(project), "exec sh")
    window.start("attach")
    window.shows("Run it?")
    window.enter("y")
    (project / "go").touch()
    assert "  29\n  30\nOver." in window.shows("Over.")
    window.tmux("last-window")
    assert "That was settled elsewhere." in window.shows("Over.")


def test_a_new_session_can_publish_the_same_port(window):
    start(window, "--publish", f"{free_port()}:8000", "do it")
    window.shows(IDLE)
    window.enter("/clear")
    window.shows("This is a new session.")
