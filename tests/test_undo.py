"""`reinsman undo`: the agent's changes go, and everyone else's stay."""

import os
import random
import re
import shlex
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

from rig import bash, binary, cli, in_turn, say, wait_for
from rig.product import clean_env, kill_together, processes_of

RUN = ("run", "--model", "claude-sonnet-4-5")
GIT = {f"GIT_{role}_{field}": "u" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


def sh(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | GIT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def user(model, project):
    return User(model, project)


class User:
    def __init__(self, model, project):
        self.model, self.cwd, self.data = model, project, project.parent / "data"
        self.env = clean_env(model, project.parent / "home")

    def start(self, *args):
        command = [binary(), *args, "--data-dir", str(self.data)]
        return subprocess.Popen(
            command, cwd=self.cwd, env=self.env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def reinsman(self, *args, status=0):
        with self.start(*args) as process:
            told = process.communicate(timeout=100)[1]
        assert process.returncode == status, told
        return told

    def run(self, *commands, between=None, flags=()):
        """`between` is the user's own, run while the model thinks about the result of the first command."""
        replies = in_turn(*map(bash, commands), say("Done."))

        def script(request):
            if between and request.tools and request.step == 1:
                between() if callable(between) else sh(self.cwd, between)
            return replies(request)

        self.model.script = script
        return self.reinsman(*RUN, *flags, "go")

    def kill(self, process):
        kill_together(processes_of(self.data))
        process.communicate()


def listed(told):
    return re.findall(r"^  ([AMD*] .*)$", re.split(r"\d files?:\n", told)[-1], re.MULTILINE)


def test_undo_needs_no_ids_goes_back_run_by_run_and_can_be_redone(user, project):
    sh(project, "echo .env > .gitignore; echo real > .env; mkdir sub")
    user.run("echo example > .env")
    user.run("touch second")
    user.run()
    sh(project, "touch mine")
    user.cwd = project / "sub"
    assert (listed(user.reinsman("undo", "--dry-run")), (project / "second").exists()) == (["D second"], True)
    assert listed(user.reinsman("undo")) == ["D second"]
    assert listed(user.reinsman("undo")) == ["M .env"]
    assert "nothing to undo" in user.reinsman("undo", status=1)
    assert sh(project, "cat .env; ls").split() == ["real", "mine", "sub"]
    assert [listed(user.reinsman("undo", "--redo")) for _ in range(2)] == [["M .env"], ["A second"]]
    assert "nothing to redo" in user.reinsman("undo", "--redo", status=1)


def test_the_offered_command_undoes_its_own_turn_once(user, project):
    offer = shlex.split(re.search(r"To undo: reinsman (.*) --data-dir", user.run("touch first"))[1])
    user.run("touch second")
    user.reinsman(*offer)
    assert "taken back already" in user.reinsman(*offer, status=1)
    assert sh(project, "ls") == "second"


def test_what_the_user_changes_during_a_run_is_neither_listed_nor_undone(user, project):
    sh(project, "seq 9 > both")
    commands = ("sed -i s/1/agent/ both; while sleep 0.01; do :; done &", "touch last; rm notes")
    told = user.run(*commands, between="sed -i s/9/user/ both; touch mine; echo precious > notes")
    assert listed(told) == ["M both", "A last", "D notes"]
    user.reinsman("undo")
    assert sh(project, "ls; sed -n '1p;$p' both; cat notes").split() == [
        "both",
        "mine",
        "notes",
        "1",
        "user",
        "precious",
    ]


def meanwhile(project, script):
    """Gives a command that waits, and has the user run `script` in the middle of it."""

    def act():
        with open(project / "gate", "w"):
            sh(project, script)

    os.mkfifo(project / "gate")
    threading.Thread(target=act, daemon=True).start()
    return "cat gate"


def test_what_the_user_saves_while_a_command_runs_is_theirs(user, project):
    sh(project, "git init -q; mkdir -p old/{empty,full} moved; seq 9 | tee both saved mode old/full/a >moved/a")
    theirs = "sed -i s/9/user/ both; echo user >saved; rm -r old; touch mine new/mine; git add saved; git commit -qm u"
    wait = meanwhile(project, theirs)
    told = user.run("sed -i s/1/agent/ both", f"mkdir new; {wait}; touch new/made; chmod +x mode; mv moved there")
    assert listed(told) == ["M both", "M mode", "D moved/a", "A new/made", "A there/a"]
    user.reinsman("undo")
    assert sh(project, "ls . new | xargs") == ".: both gate mine mode moved new saved new: mine"
    assert sh(project, "test ! -x mode; sed -n '1p;$p' both; cat saved; git log --format=%s") == "1\nuser\nuser\nu"


def test_the_index_stays_with_a_commit_that_the_user_makes_while_a_command_runs(user, project):
    sh(project, "git init -q; touch a b; git add .; git commit -qm first")
    wait = meanwhile(project, "echo user >a; git commit -qam mine")
    user.run(f"touch b made; git status; {wait}")
    user.reinsman("undo")
    assert sh(project, "git status --short; cat a") == "user"


def test_a_file_that_the_user_keeps_open_is_theirs_again_once_the_agent_has_closed_it(user, project):
    with (project / "database").open("w"):
        told = user.run(": <>database", "true", meanwhile(project, "echo user >>database") + "; touch made")
    assert listed(told) == ["A made"]


def test_a_project_in_var_tmp_is_guarded_and_undone(model):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        project = Path(root, "project")
        project.mkdir()
        (project / "reinsman.toml").touch()
        user = User(model, project)
        assert listed(user.run("pwd -P >made; touch /var/tmp/scratch; rm reinsman.toml")) == ["A made"]
        assert sh(project, "cat made") == str(project)
        user.reinsman("undo")
        assert os.listdir(project) == ["reinsman.toml"]


THEIRS = ["echo user >>d/f", "sed -i s/9/user/ d/f", "printf u 1<>d/f", "chmod 600 d/f", "mv spare d/f"]


@pytest.mark.parametrize("theirs", THEIRS)
@pytest.mark.parametrize("command", ["{agent}; {wait}", "{wait}; {agent}", "{agent}; {wait}; {agent}"])
def test_a_file_that_both_change_during_one_command_clashes(user, project, theirs, command):
    sh(project, "mkdir d; seq 9 >d/f; seq 5 >spare")
    user.run("touch made; " + command.format(agent="echo agent >>d/f; sleep 0", wait=meanwhile(project, theirs)))
    mixed = sh(project, "cat d/f")
    assert "\n  d/f\n" in user.reinsman("undo", status=1)
    user.reinsman("undo", "--keep-mine")
    assert (sh(project, "cat d/f"), (project / "made").exists()) == (mixed, False)


@pytest.mark.parametrize(
    ("command", "theirs"),
    [("{}; mv d e", "echo user >>d/f"), ("{}; mv d e", "echo user >d/new"), ("mv d e; {}", "echo user >>e/f")],
)
def test_what_the_user_writes_in_a_folder_that_the_command_moves_clashes(user, project, command, theirs):
    sh(project, "mkdir d; touch d/f d/other")
    user.run(command.format(meanwhile(project, theirs)))
    assert len(re.findall(r"^  e/", user.reinsman("undo", status=1), re.MULTILINE)) == 1
    user.reinsman("undo", "--keep-mine")
    assert sh(project, "ls d | xargs; cat e/*") == "f other\nuser"


def test_a_clash_within_one_command_can_be_overwritten_and_redone(user, project):
    sh(project, "echo old >f")
    user.run("echo agent >>f; " + meanwhile(project, "echo user >>f"))
    user.reinsman("undo", "--overwrite")
    assert sh(project, "cat f") == "old"
    user.reinsman("undo", "--redo")
    assert sh(project, "cat f") == "old\nagent\nuser"


def test_a_file_of_the_users_that_gets_the_inode_of_a_removed_hard_link_stays(user, project):
    linked = "echo a >x; ln x y; echo b >>y; rm x y"
    user.run(f"touch made; {linked}; " + meanwhile(project, "for n in {1..20}; do echo $n >mine$n; done"))
    user.reinsman("undo")
    assert sh(project, "test ! -e made; cat mine* | wc -l") == "20"


@pytest.mark.parametrize("theirs", ["echo user >>f", "echo user >>g", "chmod 600 f"])
@pytest.mark.parametrize("command", ["{agent}; {wait}", "{wait}; {agent}", "{agent}; {wait}; echo agent >>f"])
def test_a_file_with_two_names_that_both_change_during_one_command_clashes(user, project, theirs, command):
    sh(project, "seq 9 >f; ln f g")
    user.run(command.format(agent="echo agent >>g; sleep 0", wait=meanwhile(project, theirs)))
    mixed = sh(project, "cat f; stat -c %a f")
    assert "\n  f\n" in user.reinsman("undo", status=1)
    user.reinsman("undo", "--keep-mine")
    assert sh(project, "cat f; stat -c %a f") == mixed


def test_a_name_that_the_user_replaces_after_the_agent_wrote_under_another_clashes(user, project):
    sh(project, "seq 9 >f; ln f g")
    user.run("echo agent >>g; " + meanwhile(project, "sed -i s/9/user/ f"))
    assert "\n  f\n" in user.reinsman("undo", status=1)


def test_a_file_with_two_names_is_the_user_s_again_in_a_later_command(user, project):
    sh(project, "seq 9 >f; ln f g")
    user.run("printf a 1<>g; chmod +x f; printf b 1<>f", meanwhile(project, "echo user >>f"))
    user.reinsman("undo")
    assert sh(project, "test ! -x g; sed -n '1p;$p' f; sed -n '1p;$p' g").split() == ["1", "user"] * 2


SET_TIME = "python3 -c 'import os; os.utime(\"g\")'"


@pytest.mark.parametrize("link", ["ln f g", "ln -s f g"])
@pytest.mark.parametrize("command", ["{time}; {wait}", "{wait}; {time}"])
def test_a_time_that_the_agent_sets_hides_no_edit_of_the_users(user, project, link, command):
    sh(project, f"seq 9 >f; {link}")
    wait = meanwhile(project, "sleep 0.02; printf U 1<>f")
    user.run("echo agent >>g; sleep 0; " + command.format(time=SET_TIME, wait=wait))
    assert "\n  f\n" in user.reinsman("undo", status=1)


@pytest.mark.parametrize("setting", [SET_TIME, "chmod +x g"])
def test_to_set_a_time_or_mode_under_another_name_leaves_the_content_to_the_user(user, project, setting):
    sh(project, "seq 9 >f; ln f g")
    user.run(f"touch made; {setting}; " + meanwhile(project, "printf U 1<>f"))
    user.reinsman("undo")
    assert sh(project, "test ! -x f; head -qn1 f g") == "U\nU"


def test_linked_files_that_get_the_inodes_of_others_are_no_clash(user, project):
    sh(project, "echo 0 >old")
    user.run("rm old; echo 1 >s; ln s f; echo 2 >>f; sleep 0.02; rm s f; echo 3 >a; echo 4 >b; ln b c; echo 5 >>c")
    user.reinsman("undo")
    assert os.listdir(project) == ["old"]


def test_a_build_tree_whose_files_gained_names_in_a_later_command_is_removed(user, project):
    user.run("mkdir -p target/{a,b}; touch target/CACHEDIR.TAG target/a/one", "ln target/a/one target/b/one")
    user.reinsman("undo")
    assert os.listdir(project) == []


def test_an_edit_of_a_linked_dependency_is_listed_though_its_size_and_time_stay(user, project):
    sh(project, "mkdir node_modules; cd node_modules; echo 1 >a; ln a b; touch -d 2020-01-01 a")
    [line] = listed(user.run("printf 2 1<>node_modules/a; touch -d 2020-01-01 node_modules/a"))
    assert line.startswith("* node_modules/")


def test_times_and_modes_that_the_agent_sets_after_a_write_are_no_clash(user, project):
    sh(project, "echo old >f")
    later = """sleep 0.02; python3 -c 'import os; os.utime("f"); os.fchmod(os.open("f", 0), 0o700)'"""
    user.run(f"{later}; echo agent >>f; {later}; ln f g; rm g; echo agent >>f; {later}")
    user.reinsman("undo")
    assert sh(project, "test ! -x f; cat f") == "old"


def changes(dice, who):
    """Commands on paths that have the writer's name, in folders that both use. Some will fail."""
    kinds = ["echo $RANDOM >>{0}", "sed -i s/1/x/ {0}", "rm -r {0}", "mv -T {0} {1}", "cp -aT {0} {1}"]
    kinds += [f"ln -sT no-{who} {{0}}", "mkdir -p {0}/in && seq 3 >{0}/in/file", "truncate -s 1 {0}"]
    kinds += ["chmod 700 {0}", "mkdir {0}", "rmdir {0}", "ln {0} {1}", "touch -c {0}"]
    paths = [f"{folder}/{who}{n}" for folder in (".", "a", "a/b") for n in range(2)]
    commands = (dice.choice(kinds).format(*dice.sample(paths, 2)) for _ in range(12))
    return f"(set +e; {'; '.join(commands)}; true) 2>/dev/null"


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 20, 40])
def test_whatever_both_do_during_one_command_undo_leaves_just_the_user_s(user, project, seed):
    def state(who):
        theirs = f"find . -path '*{who}*'"
        return sh(project, f"({theirs} -printf '%p %y %m %l\\n'; {theirs} -type f -exec cksum {{}} +) | sort")

    dice = random.Random(seed)
    sh(project, "mkdir -p a/b a/{agent,user}0; seq 9 | tee {.,a/b}/{agent,user}{0,1} a/{agent,user}0/file")
    before = state("agent")
    wait = meanwhile(project, changes(dice, "user"))
    user.run(changes(dice, "agent"), f"{changes(dice, 'agent')}; {wait}; {changes(dice, 'agent')}")
    left = state("user")
    user.reinsman("undo")
    assert (state("agent"), state("user")) == (before, left)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("exec 7>>logs/a", "echo more >&7"),
        ("exec 7>>logs/a; mv logs away", "echo more >&7; mv away logs"),
        ("ln logs/a other", "echo more >>other; rm other"),
        ("ln logs/a other; exec 7>>other; rm other", "echo more >&7; exec 7>&-"),
        ("ln logs/a other; exec 7>>other", "echo more >&7; exec 7>&-; rm other"),
        ("ln logs/a other; exec 7<other; rm other", "echo more >>/dev/fd/7"),
    ],
)
def test_a_write_is_the_agent_s_however_it_reaches_the_file(user, project, first, later):
    sh(project, "mkdir logs; echo old >logs/a")
    assert listed(user.run(first, "true", "true", later)) == ["M logs/a"]
    user.reinsman("undo")
    assert sh(project, "cat logs/a") == "old"


def test_what_a_background_job_writes_is_the_agent_s(user, project):
    def let_the_job_write():
        time.sleep(0.1)
        (project / "go").write_text("now\n")
        wait_for((project / "late").exists, "the job")

    os.mkfifo(project / "go")
    assert listed(user.run("(cat go; touch late) &", between=let_the_job_write)) == ["A late"]


def test_a_job_that_writes_until_the_run_ends_is_undone_whole(user, project):
    user.run("while :; do echo line >> log; done &")
    user.reinsman("undo")
    assert os.listdir(project) == []


@pytest.mark.parametrize(("flag", "left"), [("--keep-mine", "user"), ("--overwrite", "old")])
def test_a_clash_changes_nothing_until_it_is_settled(user, project, flag, left):
    sh(project, "echo old > f")
    user.run("echo agent > f; touch made")
    sh(project, "echo user > f")
    assert "\n  f\n" in user.reinsman("undo", status=1)
    assert sh(project, "ls; cat f").split() == ["f", "made", "user"]
    user.reinsman("undo", flag)
    assert sh(project, "ls; cat f").split() == ["f", left]
    user.reinsman("undo", "--redo")
    assert sh(project, "ls; cat f").split() == ["f", "made", "user"]


@pytest.mark.parametrize("place", ["top/sub", "tree", "top/module"])
def test_a_repository_outside_the_directory_gets_its_branches_and_stashes_back(user, project, place):
    sh(
        project,
        """for it in top lib; do git init -qb main $it; mkdir $it/sub; echo 1 | tee $it/a > $it/sub/a
           git -C $it add .; git -C $it commit -qm first; done
           git -C top worktree add -q ../tree
           git -C top -c protocol.file.allow=always submodule -q add ../lib module""",
    )
    user.cwd = project / place
    sh(user.cwd, "git branch topic; echo 2 > a; git stash -q -- a")
    state = "git for-each-ref; git stash list; git status --short"
    before = sh(user.cwd, state)
    (change,) = listed(user.run("git branch -D topic; git stash clear"))
    assert change.startswith("* .git/")
    user.reinsman("undo")
    assert sh(user.cwd, state) == before


def test_commits_stay_and_are_named(user, project):
    sh(
        project,
        "git init -qb main; git config user.name u; git config user.email u; git commit -q --allow-empty -m first",
    )
    user.run("touch a; git add a; git commit -qm 'by the agent'")
    assert re.search('branch "main" keeps its new commits: \\w+ "by the agent"', user.reinsman("undo"))
    assert sh(project, "git log -1 --format=%s; ls") == "by the agent"


def test_a_run_that_was_killed_in_a_command_is_undone_up_to_the_kill(user, model, project):
    sh(project, "echo old | tee kept > mine")
    model.script = in_turn(bash("rm kept; touch made; sleep 605"))
    run = user.start(*RUN, "go")
    wait_for((project / "made").exists, "the command")
    sh(project, "touch before-the-kill; sleep 0.1")
    user.kill(run)
    sh(project, "sleep 0.02; echo new > mine; touch later")
    assert listed(user.reinsman("undo")) == ["A kept", "D made"]
    assert sh(project, "ls; cat mine").split() == ["before-the-kill", "kept", "later", "mine", "new"]
    assert listed(user.run("true; touch next")) == ["A next"]


def test_an_undo_that_is_killed_half_way_is_finished_by_the_next(user, project):
    user.run("touch earlier")
    sh(project, "mkdir many; seq 3000 | split -l 1 -a 3 - many/")
    user.run("rm -r many")
    undo = user.start("undo")
    wait_for((project / "many/aab").exists, "the undo to begin", every=0.001)
    user.kill(undo)
    sh(project, "echo mine > many/aaa")
    user.reinsman("undo", "--keep-mine")
    assert sh(project, "ls -A many | wc -l; cat many/aaa; ls").split() == ["3000", "mine", "earlier", "many"]


def test_what_is_too_large_to_keep_is_read_only_until_the_user_lifts_that(user, project):
    sh(project, "mkdir data; truncate -s 40M data/weights; touch data/small")
    budget = ("--snapshot-budget", "100")
    told = user.run("echo > data/weights; mv data moved; rm -rf data; touch made", flags=budget)
    assert '"data/weights" (40 MiB), so it is read-only' in told
    assert (listed(told), sh(project, "stat -c %s data/weights")) == (["D data/small", "A made"], str(40 << 20))
    told = user.run("rm data/weights", flags=(*budget, "--unprotected", "data"))
    assert listed(told) == ["D data/weights (in no snapshot: cannot be undone)"]


def test_no_command_reaches_another_project_through_a_hard_link(user, project):
    sh(project, "mkdir -p node_modules/a; echo original > ../store; ln ../store node_modules/a/index.js")
    assert listed(user.run("echo patched >> node_modules/a/index.js")) == ["* node_modules/ (1 file)"]
    assert (project.parent / "store").read_text() == "original\n"
    assert 'Not restored: "node_modules"' in user.reinsman("undo")


def test_a_fork_gets_no_ignored_file_even_by_a_rewind(user, model, project):
    sh(project, "git init -q; echo .env > .gitignore; echo secret > .env")
    session = re.search(r"sesn_\w+", user.run("rm .gitignore; touch a"))[0]
    fork = cli(model, project, "sessions", "fork", session, "--dir", "../fork").stdout.strip()
    assert sh(project, "ls -A ../fork") == "a"
    user.cwd = project.parent / "fork"
    user.reinsman("undo", fork)
    assert sh(project, "ls -A ../fork") == ".gitignore"
    assert "c2VjcmV0" not in cli(model, project, "sessions", "export", session, "--files").stdout


def test_damage_is_reported_by_undo_doctor_and_backup(user, model, project):
    content = os.urandom(600)
    (project / "account").write_bytes(content)
    user.run("echo emptied > account; touch made")
    database = user.data / "snapshots/objects.db"
    sh(
        project,
        f"python3 -c \"import sqlite3; sqlite3.connect('{database}').execute('PRAGMA wal_checkpoint(TRUNCATE)')\"",
    )
    database.write_bytes(database.read_bytes().replace(content[:16], bytes(16)))
    assert '"account": the snapshot is damaged' in user.reinsman("undo", status=1)
    assert sh(project, "ls; cat account").split() == ["account", "emptied"]
    assert "snapshots: 1 part damaged" in cli(model, project, "doctor").stdout
    assert "1 part damaged" in user.reinsman("backup", str(project.parent / "backup"), status=1)
