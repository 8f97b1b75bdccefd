"""`sprint` and `history`."""

import json
import signal

import pytest

from rig import Call, Fault, Reply, bash, cli, say, steps, wait_for
from rig.team import CONTRACT, Team, reads, role, verdict, writes
from test_command_line import lines, started

SPRINT = ("sprint", "--model", "claude-sonnet-4-5")


def sprint(model, project, *args):
    """The exit status and the result."""
    done = cli(model, project, *SPRINT, "--json", *args)
    assert done.stdout, done.stderr
    return done.returncode, lines(done.stdout)[-1]


def openings(model, asker):
    return [r for r in model.turns if role(r) == asker and not r.step]


def files(project):
    return {path.name: path.read_text().strip() for path in project.iterdir() if path.is_file()}


def history(model, project, *args):
    return json.loads(cli(model, project, "history", "--json", *args).stdout)


def test_a_fresh_generator_gets_the_feedback_and_the_evaluator_gets_only_the_work(model, project):
    model.script = Team(writes(7.5, 9.5))
    done = cli(model, project, *SPRINT, "--system", "house style", "--check", "test -s work", "write a report")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Passed after 2 iterations, for $0.0")
    assert all(text in done.stderr for text in ("the findings are ranked", "Attempt 1: not passed", "feedback on 7.5"))
    assert files(project) == {"work": "9.5"}
    second = openings(model, "generator")[1].text
    assert all(text in second for text in ("write a report", "are ranked", "feedback on 7.5", "house style"))
    assert "private talk" not in second
    judged = openings(model, "evaluator")[1].text
    assert "are ranked" in judged
    assert not any(text in judged for text in ("private talk", "feedback on", "house style"))


def test_the_planner_can_read_and_change_nothing(model, project):
    (project / "notes").write_text("quince")
    tries = [
        Call("read", {"file_path": "notes"}),
        Call("bash", {"command": "touch planned"}),
        Call("write", {"file_path": "planned", "content": "x"}),
        Call("subagent", {"task": "touch planned"}),
    ]
    model.script = Team(writes(10), planner=steps(Reply(calls=tries), CONTRACT))
    assert sprint(model, project, "go")[0] == 0
    assert "quince" in model.turns[1].results[0]
    assert files(project) == {"notes": "quince", "work": "10"}


def test_the_evaluator_cannot_reach_the_directory_by_its_full_path(model, project):
    model.script = Team(writes(3), reads(str(project / "work")))
    assert sprint(model, project, "--max-iterations", "1", "go")[1]["score"] == 3
    assert files(project) == {"work": "3"}


def test_each_role_has_its_model_and_all_share_one_trace_and_one_bill(model, project):
    model.script = Team(writes(10))
    models = ("--planner-model", "claude-opus-4-5", "--evaluator-model", "claude-haiku-4-5")
    env = {"OTEL_TRACES_EXPORTER": "console", "REINSMAN_PRICE": "claude-*=1,1"}
    with started(model, project, *SPRINT, "--json", *models, "go", env=env) as process:
        stdout, stderr = process.communicate()
    *events, result = lines(stdout)
    assert {(role(r), r.body["model"]) for r in model.turns} == {
        ("planner", "claude-opus-4-5"),
        ("generator", "claude-sonnet-4-5"),
        ("evaluator", "claude-haiku-4-5"),
    }
    spans = [json.loads(line) for line in stderr.splitlines() if line.startswith("{")]
    assert {span["trace_id"] for span in spans} == {result["trace_id"]}
    assert {span["name"] for span in spans} >= {f"invoke_agent {it}" for it in ("planner", "generator", "evaluator")}
    assert len({event["session_id"] for event in events if event["type"] == "session.status_idle"}) == 3
    assert result["cost"] == pytest.approx(sum(r.size // 4 + 20 for r in model.requests) / 1e6)


def test_a_failing_check_overrules_the_score_and_its_output_reaches_the_generator(model, project):
    model.script = Team(writes(10, 9.75))
    status, result = sprint(model, project, "--check", "grep 9.75 work || { echo want-$((6*7)); false; }", "go")
    assert (status, [(it["passed"], it["score"]) for it in result["attempts"]]) == (0, [(False, 0), (True, 9.75)])
    assert "want-42" in openings(model, "generator")[1].text


@pytest.mark.parametrize("reply", [say("10 out of 10"), verdict(11), verdict("ten"), verdict(10, blocker="it crashes")])
def test_no_valid_verdict_or_a_blocker_is_no_pass(model, project, reply):
    model.script = Team(writes(10), lambda r: reply)
    status, result = sprint(model, project, "--max-iterations", "1", "--pass-threshold", "0", "go")
    assert (status, result["passed"]) == (1, False)


def test_the_best_attempt_is_restored_and_that_can_be_undone(model, project):
    (project / "work").write_text("mine")
    model.script = Team(writes(4, 8, 6))
    done = cli(model, project, *SPRINT, "--max-iterations", "3", "go")
    assert (done.returncode, files(project)) == (1, {"work": "6"})
    assert "The best attempt, 2, scored 8." in done.stdout
    assert "sprint --restore sprint_" in done.stderr
    (project / "later").write_text("unsaved")
    for to, expected in [
        ((), {"work": "8"}),
        (("--to", "undo"), {"work": "6", "later": "unsaved"}),
        (("--to", "1"), {"work": "4"}),
        (("--to", "start"), {"work": "mine"}),
    ]:
        assert cli(model, project, "sprint", "--restore", *to).returncode == 0
        assert files(project) == expected
    assert cli(model, project, "sprint", "--restore", "--to", "9").returncode != 0
    assert files(project) == {"work": "mine"}


def test_going_on_after_a_restore_has_the_feedback_on_the_restored_attempt(model, project):
    model.script = Team(writes(8, 6, 10))
    sprint(model, project, "--max-iterations", "2", "go")
    cli(model, project, "sprint", "--restore")
    assert sprint(model, project, "--resume", "--max-iterations", "3")[0] == 0
    assert "feedback on 8" in openings(model, "generator")[2].text


def test_candidates_work_apart_and_the_next_ones_start_from_the_best(model, project):
    scores = [5, 8, 2, 10, 1, 3]

    def generator(request):
        score = None if request.step else scores.pop(0)
        return bash(f"echo {score} > work; echo {score} >> trail") if score else say("done")

    model.script = Team(generator)
    status, result = sprint(model, project, "--candidates", "3", "go")
    assert (status, result["iterations"], len(result["attempts"])) == (0, 2, 6)
    assert files(project) == {"work": "10", "trail": "8\n10"}
    assert all("feedback on 8" in r.text for r in openings(model, "generator")[3:])
    assert not list(project.parent.glob("data/**/trail"))


def test_an_edit_made_while_candidates_work_is_not_lost(model, project):
    attempts = writes(10, 10)

    def generator(request):
        if request.step:
            (project / "mine").write_text("unsaved")
        return attempts(request)

    model.script = Team(generator)
    status, result = sprint(model, project, "--candidates", "2", "go")
    assert (status, files(project)) == (1, {"mine": "unsaved"})
    assert "the directory was changed" in result["reason"]
    assert (sprint(model, project, "--resume")[0], files(project)) == (0, {"work": "10"})
    cli(model, project, "sprint", "--restore", "--to", "undo")
    assert files(project) == {"mine": "unsaved"}


@pytest.mark.parametrize("candidates", [1, 2])
def test_one_budget_covers_every_role_and_can_be_raised(model, project, candidates):
    model.script = Team(writes(*[5] * 99))
    flags = ("--max-iterations", "99", "--candidates", str(candidates))
    status, result = sprint(model, project, *flags, "--max-cost", "0.05", "go")
    dearest = max(r.size // 4 * 3 + 20 * 15 for r in model.requests) / 1e6
    assert (status, result["status"]) == (3, "over_budget")
    assert 0.0499 < result["cost"] <= 0.05 + candidates * dearest
    asked = len(model.requests)
    assert (sprint(model, project, "--resume")[0], len(model.requests)) == (3, asked)
    model.script = Team(lambda r: say("done") if "echo 10 >" in r.text else bash("echo 10 > work"))
    assert sprint(model, project, "--resume", "--max-cost", "5")[0] == 0
    assert [group["runs"] for group in history(model, project)["groups"]] == [1]


@pytest.mark.parametrize(
    ("victim", "sign", "candidates"),
    [
        ("planner", signal.SIGKILL, 1),
        ("generator", signal.SIGKILL, 1),
        ("evaluator", signal.SIGKILL, 1),
        ("generator", signal.SIGKILL, 2),
        ("generator", signal.SIGINT, 1),
        ("evaluator", signal.SIGINT, 2),
    ],
)
def test_a_sprint_that_was_stopped_goes_on_and_repeats_nothing(model, project, victim, sign, candidates):
    team = Team(steps(bash("echo 10 >> work")), planner=steps(Reply(calls=[Call("glob", {"pattern": "*"})]), CONTRACT))
    model.script = lambda r: say("never", delay=600) if role(r) == victim and r.step else team(r)
    waiting = 1 if victim == "planner" else candidates
    with started(model, project, *SPRINT, "--json", "--candidates", str(candidates), "go") as process:
        first = json.loads(process.stdout.readline())
        wait_for(lambda: sum(role(r) == victim and r.step for r in model.turns) == waiting, "the second step")
        process.send_signal(sign)
        assert process.wait(20) == (130 if sign == signal.SIGINT else -sign)
    model.script = team
    status, result = sprint(model, project, "--resume", first["id"])
    assert (status, result["iterations"], result["trace_id"]) == (0, 1, first["trace_id"])
    assert files(project) == {"work": "10"}
    assert [len(openings(model, it)) for it in ("planner", "generator", "evaluator")] == [1, candidates, candidates]


def test_no_copy_is_left_by_a_kill_after_one_candidate_passed(model, project):
    model.script = Team(writes(10, 5), reads(judge=lambda it: verdict(it) if it == 10 else say("never", delay=600)))
    with started(model, project, *SPRINT, "--json", "--candidates", "2", "go") as process:
        assert any(json.loads(line).get("passed") for line in process.stdout)
        wait_for(lambda: sum(role(r) == "evaluator" for r in model.turns) == 4, "the other evaluator")
    assert (sprint(model, project, "--resume")[0], files(project)) == (0, {"work": "10"})
    assert not list(project.parent.glob("data/**/work"))


def test_a_sprint_has_one_process_at_a_time(model, project):
    model.script = lambda r: say("never", delay=600)
    with started(model, project, *SPRINT, "go"):
        wait_for(lambda: model.turns, "the planner")
        with started(model, project, *SPRINT, "--resume") as second:
            assert "another process" in second.communicate(timeout=20)[1]
    assert len(model.turns) == 1


@pytest.mark.parametrize("victim", ["planner", "generator", "evaluator"])
def test_a_providers_failure_stops_the_sprint_and_costs_no_iteration(model, project, victim):
    team = Team(writes(10))
    model.script = lambda r: Fault(401, "authentication_error") if role(r) == victim else team(r)
    status, result = sprint(model, project, "go")
    assert (status, result["status"], result["reason"][:6]) == (1, "failed", "model:")
    model.script = team
    status, result = sprint(model, project, "--resume")
    assert (status, result["iterations"]) == (0, 1)


def test_no_work_begins_without_a_contract(model, project):
    model.script = Team(writes(10), planner=steps())
    status, result = sprint(model, project, "go")
    assert (status, result["attempts"]) == (1, [])
    assert "the planner gave no contract" in result["reason"]
    model.script = Team(writes(10))
    assert sprint(model, project, "--resume")[0] == 0


def test_the_users_rules_bind_every_role_but_let_it_submit(model, project):
    (project.parent / "only.cedar").write_text('permit(principal, action == Action::"read", resource);')
    model.script = Team(writes(10, 10), steps(bash("echo ran-$((6*7))"), verdict(10)))
    assert sprint(model, project, "--interventions", "../only.cedar", "go")[0] == 0
    assert sprint(model, project, "--interventions", "ask", "go")[1]["contract"]
    assert files(project) == {}
    assert not any("ran-42" in r.text for r in model.turns)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((" ",), "goal"),
        (("--check", "", "go"), "check"),
        (("--pass-threshold", "95", "go"), "threshold"),
        (("--pass-threshold", "nan", "go"), "threshold"),
        (("--max-iterations", "0", "go"), "--max-iterations"),
        (("--candidates", "17", "go"), "candidates"),
        (("--evaluator-model", "nowhere/x", "go"), "evaluator"),
        (("--resume", "sesn_1"), "sesn_1"),
        (("--escalate=nowhere/x", "go"), "--escalate"),
        (("--escalate=claude-sonnet-4-5", "go"), "cheaper"),
        (("--protect", "../tests", "go"), "--protect"),
    ],
)
def test_bad_usage_is_refused_before_any_request(model, project, args, cause):
    done = cli(model, project, *SPRINT, *args)
    assert (done.returncode, model.requests) == (2, [])
    assert cause in done.stderr


def test_a_sprint_keeps_its_terms_but_can_be_given_more_iterations(model, project):
    model.script = Team(writes(5, 10))
    assert sprint(model, project, "--max-iterations", "1", "go")[0] == 1
    assert cli(model, project, "sprint", "--resume", "--pass-threshold", "1").returncode == 2
    status, result = sprint(model, project, "--resume", "--max-iterations", "2")
    assert (status, result["iterations"]) == (0, 2)


def test_history_has_the_trend_and_says_when_to_loosen(model, project):
    assert history(model, project) == {"groups": [], "advice": []}
    scores = [2, 10, 10, 10, 10, 10]
    model.script = Team(steps(), lambda r: verdict(scores.pop(0)))
    goal = "报告 \x1b[2J\nsecond line"
    cost = sum(sprint(model, project, "--max-iterations", "1", goal)[1]["cost"] for _ in range(6))
    heading, row, _, advice = cli(model, project, "history").stdout.splitlines()
    assert heading.split()[3:] == ["RUNS", "PASSED", "MEAN", "BEST", "WORST", "TREND", "COST", "SCORES"]
    assert row.split()[-8:] == ["6", "83%", "8.7", "10.0", "2.0", "+2.7", f"${cost:.4f}", "▂█████"]
    assert row.startswith("报告 ␛")
    assert "passed its last 5 sprints at the first iteration" in advice
    assert [group["task"] for group in history(model, project, "--task", "SECOND", "--days", "1")["groups"]] == [goal]
    assert history(model, project, "--model", "other")["groups"] == []
