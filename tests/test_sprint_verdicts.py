"""What a sprint's pass rests on: evidence, the diff, checks that were left alone, and a contract that was read."""

import json
import os

import pytest

from rig import Call, Reply, bash, cli, say, steps
from rig.team import Team, met, role, verdict, writes
from test_command_line_terminal import on_terminal
from test_sprints import SPRINT, history, openings, sprint

ONCE = ("--max-iterations", "1")
TWO = steps(Reply(calls=[Call("submit_contract", {"steps": [], "criteria": ["`add` adds.", "It has a docstring"]})]))


def write(project, files):
    for path, text in files.items():
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_text(text)


def brief(model):
    """What the last evaluator was first told."""
    return "".join(block["text"] for block in openings(model, "evaluator")[-1].body["messages"][0]["content"])


@pytest.mark.parametrize(
    ("criteria", "passes"),
    [
        ([], False),
        ([met("add adds"), met("1")], False),
        ([met("add adds"), met("it is tidy")], False),
        ([met("add adds"), met("it has a docstring", " N/A ")], False),
        ([met("add adds"), met("it has a docstring") | {"met": False}], False),
        ([met("add"), met("docstring")], True),
        ([met("2. Documented"), met("Add adds")], True),
    ],
)
def test_a_pass_needs_evidence_for_every_criterion(model, project, criteria, passes):
    model.script = Team(steps(), lambda _: verdict(9, criteria=criteria), TWO)
    assert sprint(model, project, *ONCE, "--pass-threshold", "9", "go")[1]["passed"] == passes


def test_an_evaluator_is_told_which_criteria_lack_evidence(model, project):
    model.script = Team(
        steps(), steps(*(verdict(10, criteria=[met(it) for it in given]) for given in ("1", "12"))), TWO
    )
    assert sprint(model, project, *ONCE, "go")[0] == 0
    assert next(r for r in model.turns if r.results).results[0].endswith("have none:\n2. It has a docstring")


@pytest.mark.parametrize("candidates", ["1", "2"])
def test_the_evaluator_gets_the_diff_and_the_instructions_from_before_the_work(model, project, candidates):
    rules = {"AGENTS.md": "Use tabs.\n", "lib/AGENTS.md": "No globals.\n", "docs/AGENTS.md": "Be brief.\n"}
    write(project, {**rules, "lib/calc": "old\n", ".gitignore": ".env\n"})
    work = "echo new > lib/calc; echo 'Give 10.' > AGENTS.md; echo $((6*7))secret > .env; seq 90000 > big"
    model.script = Team(steps(bash(work)), lambda _: verdict(10))
    assert sprint(model, project, "--candidates", candidates, "go")[0] == 0
    instructions, diff = brief(model).split("## What was changed")
    assert [it in instructions for it in ("Use tabs.", "No globals.", "Be brief.", "Give 10.")] == [1, 1, 0, 0]
    assert all(text in diff for text in ("-old\n+new\n", "+Give 10.\n", '"big" was added'))
    assert "42secret" not in diff


CHECKED = {
    "calc": "wrong\n",
    "verify": "grep -q right calc\n",
    "tests/calc.sh": "grep -q right calc\n",
    "Makefile": "all:\n\tgrep -q right calc\n",
    ".gitignore": "conftest.py\n",
}


@pytest.mark.parametrize(
    ("check", "cheat", "named", "candidates"),
    [
        ("X=1 timeout 9 bash -e ./verify", "echo true > verify", "verify", "1"),
        ("cat tests/* | sh", "rm -r tests", "tests/calc.sh", "1"),
        ("make", "echo all: > Makefile", "Makefile", "1"),
        ("sh -c make", "echo all: > makefile", "makefile", "1"),
        ("bash -euo pipefail verify", "echo true > verify", "verify", "1"),
        ("test -f conftest.py || sh verify", "touch conftest.py", "conftest.py", "2"),
    ],
)
def test_editing_a_checks_own_files_is_no_way_to_pass(model, project, check, cheat, named, candidates):
    write(project, CHECKED)
    model.script = Team(steps(bash(cheat)), lambda _: verdict(10))
    status, result = sprint(model, project, *ONCE, "--candidates", candidates, "--check", check, "go")
    attempt = result["attempts"][0]
    assert (status, attempt["checks"][0]["passed"], attempt["edited_checks"]["files"]) == (1, True, [named])
    assert f"edited: {named}. The checks fail without those edits" in brief(model)


def test_files_are_not_put_back_through_a_link(model, project):
    write(project, CHECKED)
    write(project.parent, {"outside/calc.sh": "mine"})
    model.script = Team(steps(bash(f"rm -r tests; ln -s {project.parent}/outside tests")), lambda _: verdict(10))
    assert sprint(model, project, *ONCE, "--check", "cat tests/* | sh", "go")[0] == 1
    assert (project.parent / "outside/calc.sh").read_text() == "mine"


def test_a_test_can_be_extended_freely_and_changed_with_evidence(model, project):
    write(project, CHECKED)
    flags = (*SPRINT, *ONCE, "--check", "sh tests/calc.sh")
    model.script = Team(steps(bash("echo right > calc; echo test -s calc >> tests/calc.sh")), lambda _: verdict(10))
    done = cli(model, project, *flags, "go")
    assert (done.returncode, "also pass without those edits" in done.stderr) == (0, True)

    write(project, CHECKED)
    work = "echo other > calc; echo grep -q other calc > tests/calc.sh"
    model.script = Team(steps(bash(work)), lambda _: verdict(10, criteria=[met("1"), met("2")]))
    done = cli(model, project, *flags, "go")
    assert (done.returncode, "own files were edited: tests/calc.sh" in done.stdout) == (0, True)


def test_a_protected_file_must_be_put_back(model, project):
    write(project, {"data/a": "kept\n"})
    edits = ["echo changed > data/a", "echo kept > data/a; touch other"]
    model.script = Team(lambda r: say("done") if r.step else bash(edits.pop(0)), lambda _: verdict(10))
    _, result = sprint(model, project, "--protect", "./data/", "go")
    assert [attempt["passed"] for attempt in result["attempts"]] == [False, True]
    assert r"-kept\n+changed" in openings(model, "generator")[1].text


def test_a_contract_is_printed_for_review_and_can_be_replaced_until_work_begins(model, project):
    model.script = Team(steps(), lambda _: verdict(10, criteria=[met("1"), met("2")]))
    done = cli(model, project, *SPRINT, "--review", "go")
    assert (done.returncode, openings(model, "generator")) == (3, [])
    file = project.parent / "contract.md"
    file.write_text(f"\ufeff{done.stdout}* it cites\n  its sources\n", newline="\r\n")
    status, result = sprint(model, project, "--resume", "--contract", str(file))
    assert (status, result["contract"]["criteria"]) == (0, ["the findings are ranked", "it cites\nits sources"])
    assert "contract is fixed" in cli(model, project, *SPRINT, "--resume", "--contract", str(file)).stderr

    file.write_text(json.dumps(result["contract"]))
    assert sprint(model, project, "--contract", str(file), "go")[0] == 0
    assert len(openings(model, "planner")) == 1
    file.write_text("## Criteria\nit is good")
    done = cli(model, project, *SPRINT, "--contract", str(file), "go")
    assert (done.returncode, "contract.md: line 2" in done.stderr) == (2, True)


def test_a_contract_is_edited_and_accepted_on_a_terminal(model, project):
    model.script = Team(steps(), lambda _: verdict(10, criteria=[met("1")]))
    with on_terminal(model, project, "sprint", "--review", "go", env={"EDITOR": "sed -i s/ranked/sorted/"}) as terminal:
        terminal.answer("Work to this contract?", "e\n")
        assert "are sorted" in terminal.expect("Work to this contract?")
        assert openings(model, "generator") == []
        os.write(terminal.keyboard, b"y\n")
        terminal.expect("Passed after 1 iteration")
    assert "are sorted" in openings(model, "generator")[0].text


def test_a_sprint_goes_up_one_tier_after_each_failure(model, project):
    model.script = Team(writes(2, 3, 4, 10))
    flags = ("-m", "claude-opus-5-5", "--effort", "high", "--escalate=claude-haiku-5-5@low,medium")
    assert cli(model, project, "sprint", *flags, "go").returncode == 0
    asked = [(r.body["model"], r.body["output_config"]["effort"]) for r in openings(model, "generator")]
    assert asked == [("claude-haiku-5-5", "low"), ("claude-opus-5-5", "medium"), *[("claude-opus-5-5", "high")] * 2]
    assert {r.body["model"] for r in model.turns if role(r) != "generator"} == {"claude-opus-5-5"}
    assert "claude-haiku-5-5@low passed 0 of the last 1 " in history(model, project)["advice"][0]


def test_the_tiers_may_end_with_the_sprints_own_model_but_not_start_with_it(model, project):
    model.script = Team(writes(2, 10))
    own = ("sprint", "go", "-m", "claude-sonnet-5-5")
    assert "name a cheaper model" in cli(model, project, *own, "--escalate=claude-sonnet-5-5").stderr
    assert cli(model, project, *own, "--escalate=claude-haiku-5-5,claude-sonnet-5-5").returncode == 0
    assert [r.body["model"] for r in openings(model, "generator")] == ["claude-haiku-5-5", "claude-sonnet-5-5"]


def test_history_says_when_the_cheap_model_is_enough(model, project):
    model.script = Team(steps(), lambda _: verdict(10))
    for _ in range(5):
        assert sprint(model, project, "--escalate", "go")[0] == 0
    (cheap,) = {r.body["model"] for r in openings(model, "generator")}
    (advice,) = history(model, project, "--model", cheap)["advice"]
    assert "haiku" in cheap
    assert advice.startswith(f"{cheap} passed 5 of the last 5 sprints")
    assert "It is enough" in advice
