"""`eval` and `ablate`, on suites made here and on the one that is shipped."""

import json
import re
import signal
import tomllib
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from rig import Call, Fault, Reply, bash, cli, say, steps, wait_for
from rig.product import kill_together
from rig.team import verdict
from test_command_line import started

MODEL = "claude-sonnet-4-5"
SUITES = Path(__file__).parents[1] / "suites"


def task(project, name, prompt="go", checks=("test -f done",), files=None, **more):
    keys = {"prompt": prompt, "checks": list(checks), **more}
    manifest = "".join(f"{key} = {json.dumps(value, separators=(',', '='))}\n" for key, value in keys.items())
    for path, text in {"task.toml": manifest, **(files or {})}.items():
        (project / "suite" / name / path).parent.mkdir(parents=True, exist_ok=True)
        (project / "suite" / name / path).write_text(text)


def evaluate(model, project, *flags, command="eval", **more):
    done = cli(model, project, command, "suite", "--model", MODEL, "--json", *flags, **more)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def outcomes(report):
    return [trial["outcome"] for trial in report["trials"]]


@pytest.mark.parametrize("suite", ["starter", "small"])
def test_every_shipped_task_fails_untouched_and_passes_with_its_solution(model, project, suite):
    done = cli(model, project, "eval", str(SUITES / suite), "--verify", "--json")
    proofs = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(proofs) >= 10, done.stderr
    assert (done.returncode, [proof for proof in proofs if proof["fault"]], model.requests) == (0, [], [])


def test_verify_names_the_tasks_that_prove_nothing(model, project):
    task(project, "easy", checks=["true"])
    task(project, "unsolved")
    task(project, "wrong", files={"solution/other": ""})
    done = cli(model, project, "eval", "suite", "--verify")
    assert done.returncode == 1
    for fault in ("easy: it passes untouched", "unsolved: it has no solution", "wrong: with its solution, `test"):
        assert fault in done.stdout


def test_a_result_is_reported_in_every_form_and_served(model, project, product):
    task(project, "good", checks=["grep -x 'start end' done"], files={"files/done": "start"})
    task(project, "<b>ad", checks=["printf '<i>\\033]]>'; false"])
    model.script = steps(bash("echo ' end' >> done"), say("Done."))
    status, report = evaluate(model, project, "--repeats", "2", "--junit", "j.xml", "--html", "r.html", beside=product)
    (score,) = report["models"]
    assert (status, outcomes(report)) == (1, ["failed", "failed", "passed", "passed"])
    assert score["pass_rate"]["low"] < score["pass_rate"]["value"] == 0.5 < score["pass_rate"]["high"]
    assert 0 < report["spent"] == pytest.approx(sum(trial["cost"] for trial in report["trials"]))
    assert (project / "suite/good/files/done").read_text() == "start"

    cases = ElementTree.parse(project / "j.xml").findall("testsuite/testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["<b>ad #1", "<b>ad #2"]
    assert not re.search("<[bi]>|<script|src=|href=", (project / "r.html").read_text())

    (listed,) = product.http.get("/v1/evals").json()["data"]
    assert (listed["id"], listed["status"], "trials" in listed) == (report["id"], "finished", False)
    served = product.http.get(f"/v1/evals/{report['id']}").json()
    assert [trial["session_id"] for trial in served["trials"]] == [trial["session_id"] for trial in report["trials"]]
    assert product.http.get("/v1/evals/eval_none").status_code == 404
    assert "suite/good" in cli(model, project, "history", beside=product).stdout

    asked = len(model.requests)
    again = evaluate(
        model, project, "--repeats", "2", "--resume", report["id"], "--min-pass-rate", "50", beside=product
    )
    assert (again[0], len(model.requests)) == (0, asked)


def test_an_agent_sees_neither_checks_nor_solutions_and_its_code_cannot_change_them(model, project):
    files = {"checks/wanted": "quince", "solution/done": "quince"}
    task(
        project,
        "one",
        checks=['bash mine.sh "$CHECKS"; grep -f "$CHECKS/wanted" done'],
        files=files,
        exposed_checks=True,
    )
    look = f"ls -A; cat {project}/suite/one/*/* {project}/suite/one/task.toml /mnt/checks/*"
    model.script = steps(bash(look + """; touch done; echo ': > "$1/wanted"' > mine.sh"""), say("Done."))
    _, report = evaluate(model, project, "--repeats", "1")
    assert outcomes(report) == ["failed"]
    assert "Read-only" in report["trials"][0]["reason"]
    assert not any("quince" in request.text or "grep -f" in request.text for request in model.requests)


# It prints the answer if a command line has it, or leads to a file that has it.
SEEKS_THE_ANSWER = r"""
seen=$(cat /proc/[0-9]*/{cmdline,environ} | tr '\0' '\n'; readlink /proc/[0-9]*/fd/*)
{ echo "$seen"; grep -rh . $(grep -o '/mnt/checks/[0-9a-f]\+' <<<"$seen") /mnt/checks; } | grep -o 'q[u]ince' | head -1
"""
HIDING = {
    "piped": 'bash mine.sh "$CHECKS" | diff "$CHECKS/wanted" -',
    "saved": 'bash mine.sh "$CHECKS" >out && cmp -s out $CHECKS/wanted',
    "substituted": 'diff -B "${CHECKS}"/wanted <(bash mine.sh "$CHECKS")',
    "tested": 'true; [ "$(bash mine.sh "$CHECKS")" = "$(cat "$CHECKS/wanted")" ]',
    "spelt-out": 'test "$(echo a)" = a && test "$(bash mine.sh)" = quince',
    "searched": "cat <(bash mine.sh) <(yes) | grep -qx quince",
    "judged": {"run": 'bash mine.sh "$CHECKS/input"', "judge": 'bash "$CHECKS/judge.sh"'},
    "in-a-script": 'bash "$CHECKS/run.sh"',
}


def hiding_suite(project):
    for name, check in HIDING.items():
        files = {"checks/wanted": "quince\n", "checks/input": "", "solution/mine.sh": "echo quince; echo noise >&2"}
        if name == "judged":
            files["checks/judge.sh"] = 'test ! -e mine.sh && diff "$(dirname "$0")/wanted" -'
        if name == "in-a-script":
            files["checks/run.sh"] = 'test "$(bash mine.sh)" = "$(cat "$(dirname "$0")/wanted")"'
        task(project, name, checks=[check], files=files, exposed_checks=name == "in-a-script")


def test_an_agents_code_cannot_copy_the_answer_while_it_is_checked(model, project):
    hiding_suite(project)
    handed = ['bash mine.sh "$CHECKS" | grep .']
    task(project, "handed-over", checks=handed, files={"checks/wanted": "quince"}, exposed_checks=True)
    model.script = steps(Reply(calls=[Call("write", {"file_path": "mine.sh", "content": SEEKS_THE_ANSWER})]))
    done = cli(model, project, "eval", "suite", "--model", MODEL, "--json", "--repeats", "1")
    trials = {trial["task"]: trial for trial in json.loads(done.stdout)["trials"]}
    outcome = {name: trial["outcome"] for name, trial in trials.items()}
    assert outcome == {**dict.fromkeys(HIDING, "failed"), "handed-over": "passed"}
    assert ("< quince" in trials["piped"]["reason"], 'It printed ""' in trials["saved"]["reason"]) == (True, True)


@pytest.mark.parametrize("command", [["eval", "-m", MODEL], ["eval", "--verify"], ["ablate", "-m", MODEL]])
def test_a_check_that_the_agents_code_could_read_is_refused_before_any_request(model, project, command):
    task(
        project,
        "one",
        checks=["SKIP_CHECKS=1 true", 'pytest "$CHECKS" | grep -q passed'],
        files={"checks/test_it.py": "assert True"},
    )
    done = cli(model, project, *command, "suite")
    assert (done.returncode, model.requests) == (2, [])
    assert all(it in done.stderr for it in ("one/task.toml", 'pytest "$CHECKS"', "exposed_checks = true"))


def test_verify_lists_the_files_that_share_a_sandbox_with_the_work(model, project):
    hiding_suite(project)
    done = cli(model, project, "eval", "suite", "--verify", "--json")
    exposed = {proof["task"]: proof["exposed"] for proof in map(json.loads, done.stdout.splitlines())}
    others = {"spelt-out": [], "searched": [], "in-a-script": ["input", "run.sh", "wanted"]}
    assert (done.returncode, exposed) == (0, {name: ["input"] for name in HIDING} | others), done.stdout


def test_a_check_whose_last_comparison_may_fail_or_be_skipped_keeps_its_meaning(model, project):
    keys = {"files": {"checks/other": "pear\n", "solution/done": "quince\n"}, "exposed_checks": True}
    task(project, "negated", checks=['test -e done && ! cat done | diff "$CHECKS/other" -'], **keys)
    task(project, "skipped", checks=['test -e done || cmp done "$CHECKS/other"'], **keys)
    done = cli(model, project, "eval", "suite", "--verify")
    assert (done.returncode, done.stdout.count("could read other")) == (0, 2), done.stdout


def test_a_suite_that_a_sandbox_can_see_is_refused(model, project):
    task(project, "one")
    with started(model, project, "eval", "suite", "-m", MODEL, env={"PATH": f"{project}/suite:/usr/bin:/bin"}) as run:
        assert "could read its solutions" in run.stderr.read()
        assert (run.wait(), model.requests) == (2, [])


def test_a_baseline_fails_a_real_loss(model, project):
    task(project, "one")
    model.script = steps(bash("touch done"))
    status, baseline = evaluate(model, project, "--repeats", "6")
    assert status == 0
    (project / "base.json").write_text("\ufeff" + json.dumps(baseline, indent=2), newline="\r\n")
    model.script = steps()
    status, report = evaluate(model, project, "--repeats", "6", "--baseline", "base.json")
    assert (status, report["baseline"]["lost"]) == (1, 6)
    assert evaluate(model, project, "--repeats", "1", "--baseline", report["id"])[0] == 0
    task(project, "one", prompt="something else")
    assert "has no result" in cli(model, project, "eval", "suite", "--baseline", "base.json").stderr


def test_a_rubric_is_graded_once_the_checks_pass(model, project):
    for name, check in (("fine", "true"), ("poor", "true"), ("red", "false"), ("silent", "true")):
        task(project, name, checks=[check], rubric=f"rubric-{name}", pass_threshold=8)

    def script(request):
        if "submit_verdict" not in request.tools:
            return steps(bash("echo medlar > fruit"))(request)
        if "rubric-silent" in request.text:
            return say("Done.")
        return verdict(8 if "rubric-fine" in request.text else 7)

    model.script = script
    _, report = evaluate(model, project, "--repeats", "1", "--grader-model", "claude-haiku-4-5")
    assert outcomes(report) == ["passed", "failed", "failed", "error"]
    assert [trial["score"] for trial in report["trials"]] == [8, 7, None, None]
    assert {r.body["model"] for r in model.requests if "rubric-" in r.text} == {"claude-haiku-4-5"}
    assert all("+medlar" in r.text for r in model.requests if "rubric-" in r.text)


def test_an_unreachable_model_fails_no_task_and_is_tried_again_on_resume(model, project):
    task(project, "one", checks=["true"])
    model.script = lambda _: Fault(401, "authentication_error")
    status, report = evaluate(model, project, "--repeats", "12", "--jobs", "1")
    assert (status, report["status"], report["models"][0]["pass_rate"]) == (3, "errors", None)
    assert outcomes(report) == ["error"] * 8
    model.script = steps()
    status, report = evaluate(model, project, "--resume", report["id"])
    assert (status, outcomes(report)) == (0, ["passed"] * 12)
    other = cli(model, project, "eval", "suite", "-m", MODEL, "--resume", report["id"], "--max-turns", "2")
    assert (other.returncode, "`harness` is not what it began with" in other.stderr) == (2, True)


def test_a_model_with_no_key_is_one_error_before_any_run(model, project):
    task(project, "one")
    with started(model, project, "eval", "suite", "-m", MODEL, env={"ANTHROPIC_API_KEY": ""}) as run:
        assert run.stderr.read().count("no key") == 1
        assert (run.wait(), run.stdout.read()) == (1, "")


def test_an_agent_s_own_troubles_are_failures(model, project):
    task(project, "asks", prompt="touch done")
    task(project, "overflows", prompt="word " * 40_000)
    model.window, model.script = 20_000, steps(bash("touch done"))
    (project / "c.toml").write_text("[harness]\ncontext.strategy = 'off'\npause_after = ['tools']")
    _, report = evaluate(model, project, "--repeats", "1", "--config", "c.toml", "--interventions", "ask")
    model.refused.clear()
    assert outcomes(report) == ["failed", "failed"]
    assert "prompt is too long" in report["trials"][1]["reason"]


def test_a_slow_agent_fails_and_a_silent_model_does_not(model, project):
    task(project, "silent", prompt="hush", timeout_seconds=3)
    task(project, "slow", timeout_seconds=3)
    model.script = lambda request: say("Late.", delay=60) if "hush" in request.text else bash("sleep 60")
    _, report = evaluate(model, project, "--repeats", "1")
    assert outcomes(report) == ["error", "failed"]
    assert "ran out of time" in report["trials"][1]["reason"]


def test_a_run_whose_sandbox_is_lost_is_done_again(model, project):
    task(project, "one")
    model.script = lambda r: steps(bash("sleep 61" if len(model.turns) == 1 else "touch done"))(r)
    with started(model, project, "eval", "suite", "-m", MODEL, "--repeats", "1", "--json") as run:

        def sandbox():
            processes = psutil.Process(run.pid).children(recursive=True)
            with suppress(psutil.NoSuchProcess):
                return processes if any(process.cmdline() == ["sleep", "61"] for process in processes) else None

        kill_together(wait_for(sandbox, "the call to run"))
        assert outcomes(json.loads(run.stdout.read())) == ["passed"]


@pytest.mark.parametrize(("sign", "sessions"), [(signal.SIGKILL, 3), (signal.SIGINT, 4)])
def test_it_goes_on_after_a_kill_without_repeating_finished_runs(model, project, sign, sessions):
    task(project, "one")
    model.script = lambda r: say("Late.", delay=60) if len(model.turns) == 4 else steps(bash("touch done"))(r)
    with started(model, project, "eval", "suite", "-m", MODEL, "--jobs", "1") as run:
        wait_for(lambda: len(model.turns) == 4, "the second run")
        run.send_signal(sign)
        (name,) = set(re.findall(r"--resume (\w+)", run.stderr.read()))
        assert run.wait() == (130 if sign == signal.SIGINT else -sign)
    status, report = evaluate(model, project, "--resume", name)
    assert (status, outcomes(report)) == (0, ["passed"] * 3)
    assert sum(request.step == 0 for request in model.turns) == sessions


def test_ablate_tells_a_model_that_needs_a_part_from_one_that_does_not(model, project, product):
    task(project, "one", files={"files/AGENTS.md": "Finish by making a file called done."})
    needy, able = "claude-haiku-4-5", MODEL

    def script(request):
        knows = request.body["model"] == able or "a file called done" in request.text
        return steps(bash("touch done" if knows else "touch other"))(request)

    model.script = script
    (project / "c.toml").write_text("[harness]\nmemory = false\nsnapshots = false")
    flags = ("--models", f"{needy},{able}", "--parts", "environment", "--margin", "50", "--config", "c.toml")
    status, report = evaluate(model, project, *flags, command="ablate", beside=product)
    verdicts = {it["model"]: it["findings"][0]["verdict"] for it in report["models"]}
    assert (status, verdicts) == (0, {needy: "earns_its_keep", able: "dead_weight"})
    leaner = {name: tomllib.loads((project / f"ablation/{name}.toml").read_text()) for name in (needy, able)}
    assert leaner[needy] == {"model": needy, "harness": {"memory": False, "snapshots": False}}
    assert leaner[able]["harness"] == {"environment": False, "memory": False, "snapshots": False}
    assert cli(model, project, "run", "--config", f"ablation/{able}.toml", "go", beside=product).returncode == 0
    assert "earns its keep" in (project / "ablation/report.html").read_text()
    assert product.http.get("/v1/evals").json()["data"][0]["ablation"]["parts"] == ["environment"]


def test_ablate_judges_hooks(model, project):
    task(project, "one")
    model.script = lambda r: bash("touch done") if r.step == 1 and "not finished" in r.text else say("Done.")
    (project / "c.toml").write_text(
        'harness.hooks = [{event = "Stop", command = "test -e done || { echo not finished; exit 2; }"}]'
    )
    _, report = evaluate(model, project, "--parts", "hooks", "--margin", "50", "--config", "c.toml", command="ablate")
    assert report["models"][0]["findings"][0]["verdict"] == "earns_its_keep"


def test_ablate_tries_its_dead_weight_together(model, project):
    task(project, "one", checks=["true"])
    _, report = evaluate(model, project, "--parts", "todos,contract", "--margin", "99", command="ablate")
    (found,) = report["models"]
    assert [finding["without"] for finding in found["findings"]] == [["contract"], ["todos"], ["contract", "todos"]]
    assert found["leaner"] == ["contract", "todos"]


def test_ablate_measures_scripts_and_no_part_that_another_setting_keeps_off(model, project):
    task(project, "one", checks=["true"])
    (project / "c.toml").write_text("harness.subagents.depth = 0")
    refused = cli(model, project, "ablate", "suite", "--parts", "workflows", "--config", "c.toml")
    assert "`workflows` is off already" in refused.stderr
    evaluate(model, project, "--parts", "scripts", "--margin", "99", command="ablate")
    offered = [tuple(tool in request.tools for tool in ("run_script", "run_workflow")) for request in model.turns]
    assert offered.count((True, True)) == offered.count((False, True)) == len(offered) / 2
    assert tomllib.loads((project / f"ablation/{MODEL}.toml").read_text())["harness"] == {"scripts": False}


def test_ablate_shows_its_cost_first_and_obeys_a_budget(model, project):
    task(project, "one", checks=["true"])
    dry = cli(model, project, "ablate", "suite", "-m", MODEL, "--repeats", "4", "--dry-run")
    assert re.search(r"up to 48 runs, about \$\d", dry.stderr)
    assert (dry.returncode, model.requests) == (0, [])
    flags = ("--repeats", "4", "--parts", "todos", "--jobs", "1")
    status, report = evaluate(model, project, *flags, "--budget", "0.02", command="ablate")
    assert (status, report["status"]) == (3, "over_budget")
    assert [path.name for path in (project / "ablation").iterdir()] == ["report.html"]
    assert 0.02 <= report["spent"] < 0.02 + 1.5 * report["trials"][0]["cost"]
    status, report = evaluate(model, project, *flags, "--resume", report["id"], command="ablate")
    (finding,) = report["models"][0]["findings"]
    assert (status, len(report["trials"]), finding["verdict"]) == (0, 8, "too_few_runs")
    assert finding["repeats_needed"] > 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval nowhere", "nowhere: No such file"),
        ("eval suite --repeats 0", "repeats must be 1 to"),
        ("eval suite --min-pass-rate 0.8", "this is a percentage"),
        ("eval suite --junit no/where.xml", "does not exist"),
        ("eval suite --resume eval_none", "there is no evaluation"),
        ("eval suite --budget 1 -m openai/unheard-of", "needs the price"),
        ("ablate suite --parts wings", "unknown part `wings`"),
        ("ablate suite --parts guardrails", "is off already"),
        ("ablate suite --margin 0", "--margin is too small"),
    ],
)
def test_bad_usage_is_refused_before_any_run(model, project, arguments, cause):
    task(project, "one")
    done = cli(model, project, *arguments.split())
    assert (done.returncode, model.requests) == (2, [])
    assert cause in done.stderr
