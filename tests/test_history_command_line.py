"""Going back from the command line: undo, fork, export, import, replay, and the demo."""

import codecs
import json
import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing

import pytest

from rig import bash, binary, cli, in_turn, say, wait_for
from rig.product import clean_env, kill_together, processes_of
from rig.services import Host

RUN = ("run", "--model", "claude-sonnet-4-5")


def run(model, project, *commands, flags=()):
    """Runs a turn of these commands, and returns its session and what it said on standard error."""
    model.script = in_turn(*map(bash, commands), say("Done."))
    done = cli(model, project, *RUN, *flags, "go")
    assert done.returncode == 0, done.stderr
    return re.search(r"--resume (\S+)", done.stderr)[1], done.stderr


def sessions(model, project, *args, status=0):
    done = cli(model, project, "sessions", *args)
    assert done.returncode == status, done.stderr + done.stdout
    return done


def undo(model, project, told):
    """Runs the command that `told` offers."""
    words = shlex.split(re.search(r"To (?:un|re)do.*?: reinsman (.*) --data-dir", told)[1])
    done = cli(model, project, *words)
    assert done.returncode == 0, done.stderr
    return done.stderr


def contents(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def elsewhere(tmp_path_factory):
    (directory := tmp_path_factory.mktemp("elsewhere") / "project").mkdir()
    return directory


def test_a_run_ends_with_what_it_changed_and_a_command_that_undoes_it(model, project):
    before = {"kept": "old\n", "gone": "x", ".gitignore": "*.log\n"}
    for name, text in before.items():
        (project / name).write_text(text)
    session, told = run(model, project, "echo new > kept; rm gone; touch 数据 $'a\\nb'; echo built > build.log")
    assert 'Changed 5 files:\n  A "a\\nb"\n  A build.log\n  D gone\n  M kept\n  A 数据\n' in told
    assert "-old\n+new\n" in sessions(model, project, "diff", session).stdout
    (project / "mine").write_text("by hand")
    after = contents(project)
    told = undo(model, project, told)
    assert contents(project) == {**before, "mine": "by hand"}
    undo(model, project, told)
    assert contents(project) == after


def git(project, *commands):
    for command in commands:
        subprocess.run(
            ["git", "-c", "user.name=u", "-c", "user.email=u@example.com", *command.split()], cwd=project, check=True
        )


def test_a_rewind_goes_back_exactly_and_can_be_undone(model, project):
    (project / ".gitignore").write_text(".env\n")
    (project / ".env").write_text("x")
    before = contents(project)
    session, _ = run(model, project, "mv .env env.local")
    (project / "mine").write_text("by hand")
    after = contents(project)
    turn = json.loads(sessions(model, project, "turns", session, "--json").stdout)
    told = sessions(model, project, "rewind", session, turn["before"]).stderr
    assert contents(project) == before
    undo(model, project, told)
    assert contents(project) == after


@pytest.mark.parametrize(("hashes", "version"), [("sha1", 2), ("sha1", 4), ("sha256", 3)])
def test_a_fork_has_what_git_tracks_whatever_the_ignore_rules_say(model, project, elsewhere, hashes, version):
    tracked = ["app.cfg", "out/deep/" + "n" * 200, "out/kept", "plain"]
    for name in [*tracked, "out/built", "private"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("old")
    (project / ".gitignore").write_text("*.cfg\n/out\n")
    git(project, f"init -q --object-format={hashes}", f"add -f {' '.join(tracked)}", "add -N .gitignore")
    git(project, f"update-index --index-version {version}")
    (project / ".git/info").mkdir(exist_ok=True)
    (project / ".git/info/exclude").write_text("private\n")
    edit = "echo plain >> .gitignore; printf new | tee app.cfg plain private out/{kept,built,deep/*}"
    sessions(model, project, "fork", run(model, project, edit)[0], "--dir", str(elsewhere))
    assert sorted(contents(elsewhere)) == [".gitignore", *tracked]


def test_a_rewound_session_gives_the_answer_that_still_stands(model, project):
    session, _ = run(model, project)
    model.script = in_turn(bash("touch two"), say("Second."))
    undo(model, project, cli(model, project, *RUN, "--resume", session, "more").stderr)
    assert cli(model, project, *RUN, "--resume", session).stdout == "Done.\n"
    assert "[rewound" in sessions(model, project, "show", session).stdout


def test_a_session_whose_directory_is_gone_is_refused_before_any_request(model, project):
    session, _ = run(model, project)
    moved, asked = project.rename(project.with_name("moved")), len(model.requests)
    refused = cli(model, moved, *RUN, "--resume", session, "again")
    assert (refused.returncode, len(model.requests)) == (2, asked)
    assert "sessions fork" in refused.stderr
    fork = sessions(model, moved, "fork", session, "--no-files", "--dir", ".").stdout.strip()
    run(model, moved, "touch here", flags=("--resume", fork))
    assert (moved / "here").exists()


def test_a_patch_cannot_steer_a_terminal(model, project):
    session, _ = run(model, project, r"printf '\033[31m' > red")
    assert "\033" not in sessions(model, project, "diff", session).stdout


def test_a_replay_from_a_checkout_has_its_repository(model, project):
    (project / "a").write_text("a\n")
    git(project, "init -q", "add a", "commit -qm first")
    session, told = run(model, project, "echo b >> a", "git diff --stat")
    undo(model, project, told)
    run(model, project, "echo b >> a", "git diff --stat", flags=("--resume", session))
    git(project, "checkout -q a")
    assert "--from" in sessions(model, project, "replay", session, status=1).stderr
    assert "No divergence in 2 calls" in sessions(model, project, "replay", session, "--from", ".").stdout


def test_a_run_claims_only_its_own_changes(model, project):
    session, _ = run(model, project, "touch one")
    (project / "mine").touch()
    assert "Changed" not in run(model, project, flags=("--resume", session))[1]
    _, told = run(model, project, "touch two", flags=("--resume", session))
    assert "Changed 1 file:\n  A two\n" in told
    undo(model, project, told)
    assert sorted(contents(project)) == ["mine", "one"]
    assert len(sessions(model, project, "turns", session, "--json").stdout.splitlines()) == 2


def test_a_run_that_was_killed_in_a_call_can_be_rewound_and_deleted(model, project):
    model.script, data = lambda _: bash("touch half; sleep 600"), project.parent / "data"
    for verb in ("rewind", "delete"):
        command, env = [binary(), *RUN, "go", "--data-dir", data], clean_env(model, project.parent / "home")
        with subprocess.Popen(command, cwd=project, env=env, stdin=subprocess.DEVNULL):
            wait_for((project / "half").exists, "the command")
            kill_together(processes_of(data))
        session = json.loads(sessions(model, project, "list", "--json").stdout.splitlines()[0])["id"]
        start = json.loads(sessions(model, project, "turns", session, "--json").stdout)["before"]
        sessions(model, project, verb, session, *[start] * (verb == "rewind"))
        assert (project / "half").exists() == (verb == "delete")
    assert json.loads(sessions(model, project, "list", "--json").stdout)["status"] == "idle"


def test_a_rewind_names_what_it_could_not_restore(model, project):
    (project / "f").write_text("old")
    _, told = run(model, project, "rm f; touch g")
    os.mkfifo(project / "f")
    told = sessions(model, project, "rewind", *re.search(r"undo (sesn\w+) (\w+)", told).groups()).stderr
    assert 'Rewound, and changed 1 file:\n  D g\nNot restored: "f"' in told
    assert (project / "f").is_fifo()


def test_a_fork_outlives_its_parent_whose_own_snapshots_are_erased(model, project):
    session, _ = run(model, project, "echo one > f")
    run(model, project, "echo two > f", flags=("--resume", session))
    first = json.loads(sessions(model, project, "turns", session, "--json").stdout.splitlines()[0])
    fork = sessions(model, project, "fork", session, first["after"], "--dir", "../fork").stdout.strip()
    with closing(sqlite3.connect(project.parent / "data/snapshots/objects.db")) as database:
        database.executescript("UPDATE objects SET used_at = 0; UPDATE snapshots SET used_at = 0")
        sessions(model, project, "delete", session)
        assert (b"two\n",) not in database.execute("SELECT bytes FROM objects").fetchall()
    _, told = run(model, project, "echo three >> f", flags=("--resume", fork))
    assert (contents(project.parent / "fork"), contents(project)) == ({"f": "one\nthree\n"}, {"f": "two\n"})
    undo(model, project, told)
    assert contents(project.parent / "fork") == {"f": "one\n"}


@pytest.mark.parametrize(("bom", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "utf-16")])
def test_an_export_goes_on_elsewhere_with_its_files_however_it_was_saved(model, project, elsewhere, bom, encoding):
    session, _ = run(model, project, "echo 榅桲 | tee f")
    export = sessions(model, project, "export", session, "--files").stdout
    (elsewhere.parent / "saved").write_bytes(bom + export.replace("\n", "\r\n").encode(encoding))
    imported = sessions(model, elsewhere, "import", "../saved").stdout.strip()
    assert contents(elsewhere) == {"f": "榅桲\n"}
    run(model, elsewhere, flags=("--resume", imported))
    assert "榅桲" in model.turns[-1].text
    assert model.turns[-1].tools == model.turns[0].tools
    assert "not empty" in sessions(model, elsewhere, "import", "../saved", status=2).stderr


def test_an_export_without_files_can_be_undone_from_there_on(model, project, elsewhere):
    session, _ = run(model, project, "touch f")
    (elsewhere / "saved").write_text(sessions(model, project, "export", session).stdout)
    imported = sessions(model, elsewhere, "import", "saved").stdout.strip()
    undo(model, elsewhere, run(model, elsewhere, "touch g", flags=("--resume", imported))[1])
    assert list(contents(elsewhere)) == ["saved"]


def test_a_damaged_export_leaves_nothing(model, project, elsewhere):
    session, _ = run(model, project, "touch f")
    lines = sessions(model, project, "export", session, "--files").stdout.splitlines(keepends=True)
    (elsewhere.parent / "saved").write_text("".join(lines[:5]) + lines[5][:20])
    assert "line 6: it is cut short" in sessions(model, elsewhere, "import", "../saved", status=1).stderr
    assert (contents(elsewhere), sessions(model, elsewhere, "list", "--json").stdout) == ({}, "")


def test_a_replay_needs_no_model_and_leaves_the_directory_alone(model, project, elsewhere):
    (project / "f").write_text("one\n")
    session, _ = run(model, project, "export N=7; pwd; cat f", "echo $N >> f; cat f")
    (project / "f").write_text("by hand\n")
    run(model, project, "cat f; cp f g", flags=("--resume", session))
    (elsewhere / "saved").write_text(sessions(model, project, "export", session, "--files").stdout)
    asked, files = len(model.requests), contents(project)
    for directory, recording in ((project, session), (elsewhere, "saved")):
        assert sessions(model, directory, "replay", recording).stdout == "No divergence in 3 calls and 3 snapshots.\n"
    assert (len(model.requests), contents(project)) == (asked, files)


def test_a_replay_reports_the_first_result_or_file_that_differs(model, project):
    (project / "f").write_text("one\n")
    session, _ = run(model, project, "cat f", "echo at $(date +%N)", "date +%N > stamp")

    def diverges(*flags):
        report = json.loads(sessions(model, project, "replay", session, "--json", *flags, status=1).stdout)
        return report["calls"], report["divergence"]["type"]

    assert diverges() == (2, "result")
    assert diverges("--ignore", r"at \d+") == (3, "files")
    sessions(model, project, "replay", session, "--ignore", r"at \d+", "--ignore-files")
    (project / "f").write_text("changed\n")
    assert "-one\n+changed\n" in sessions(model, project, "replay", session, "--from", ".", status=1).stdout


def test_a_replay_has_no_network_and_insists_on_a_sandbox(model, project):
    host = Host()
    session, _ = run(model, project, f"curl -s {host.url}/", flags=("--allow-host", host.address))
    assert "Diverged at call 1" in sessions(model, project, "replay", session, status=1).stdout
    assert "needs a sandbox" in sessions(model, project, "replay", session, "--sandbox", "none", status=2).stderr
    assert len(host.hits) == 1


def test_a_server_s_session_is_replayed_and_forked_into_a_directory(product, model, project):
    session = product.session()
    session.run(model, "pwd | tee f /mnt/session/outputs/report")
    assert "No divergence in 1 call " in cli(model, project, "sessions", "replay", session.id, beside=product).stdout
    assert cli(model, project, "sessions", "fork", session.id, "--dir", ".", beside=product).returncode == 0
    assert contents(project) == {"f": "/workspace\n"}


def test_the_demo_says_what_it_is_and_recovers_from_a_kill(model, project):
    done = cli(model, project, "demo")
    assert done.returncode == 0, done.stderr
    assert all(part in done.stderr for part in ("no model is asked", "kill -9", "alder 17\n  birch 31\n  cedar 7\n"))
    assert (model.requests, contents(project)) == ([], {})
