"""Git under `run`: it works as it does for the user, and nothing that the agent writes runs outside."""

import ctypes
import errno
import shutil
import socket
import struct
import subprocess

import pytest

from rig import Call, Reply, bash, binary, in_turn, say, wait_for
from rig.product import clean_env, kill_together, processes_of

RUN = ("run", "--model", "claude-sonnet-4-5", "go")
REPOSITORY = "git init -q; mkdir web api; echo 1 | tee web/a >api/b; git add .; git commit -qm first"


@pytest.fixture
def user(model, project):
    return User(model, project)


class User:
    def __init__(self, model, project):
        self.model, self.project, self.root = model, project, project.parent
        self.env = clean_env(model, self.root / "home") | {"MARK": str(self.root / "ran-outside")}
        self.sh("git config --global user.name Ann; git config --global user.email ann@example.com")
        self.sh("git config --global init.defaultBranch main")

    def sh(self, script):
        done = subprocess.run(["bash", "-ec", script], cwd=self.project, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def start(self, *steps, cwd=".", flags=(), between=None, **more):
        """`between` is the user's own, run after the first step. A step can use `$RUN`, which leaves a mark."""
        prelude = f"RUN='touch {self.env['MARK']} #'; "
        replies = in_turn(*(bash(prelude + it) if isinstance(it, str) else it for it in steps), say("Done."))

        def script(request):
            if between and request.step == 1:
                between() if callable(between) else self.sh(between)
            return replies(request)

        self.model.script = script
        command = [binary(), *RUN, *flags, "--data-dir", str(self.root / "data")]
        return subprocess.Popen(
            command,
            cwd=self.project / cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **more,
        )

    def run(self, *steps, status=0, **how):
        with self.start(*steps, **how) as process:
            self.told = process.communicate(timeout=100)[1]
        assert process.returncode == status, self.told
        return [result.strip() for result in self.model.turns[-1].results] if self.model.turns else []

    def assert_nothing_runs(self):
        """Uses git as a person would, in every folder that could be a repository's."""
        self.sh("""find . -type d -not -path '*/objects/*' | while read -r folder; do (
                       cd "$folder"; git status; git restore .; git commit --allow-empty -m mine; git rebase --continue
                   ) >/dev/null 2>&1 </dev/null || :; done""")
        assert not (self.root / "ran-outside").exists()


# Git behaves as it does for the user


def test_the_users_ignores_line_ends_filters_and_aliases_apply(user):
    user.sh("""mkdir -p ~/.config/git; echo .env >~/.config/git/ignore; echo '*.up filter=upper' >~/rules
               git config --global core.attributesFile '~/rules'; git config --global core.autocrlf input
               git config --global filter.upper.clean 'tr a-z A-Z'
               git config --global alias.save 'commit -qm "a \\"b\\""'
               git init -q; echo KEY=1 >.env""")
    user.run(r"printf 'x\r\n' >dos; echo quiet >loud.up; git add -A; git save")
    assert user.sh("git log --format='%an %s' --name-only").split("\n") == ['Ann a "b"', "", "dos", "loud.up"]
    assert user.sh("git cat-file -s HEAD:dos; git show HEAD:loud.up") == "2\nQUIET"


def test_the_users_credentials_stay_outside(user):
    user.sh("""git config --global credential.helper '!echo password=s3cret'; git config --global github.token s3cret
               git config --global url.https://s3cret@example.com/.insteadOf https://example.com/
               git config --global http.extraHeader 'Authorization: s3cret'; git config --global commit.gpgsign true
               git config --global alias.up '!TOKEN=s3cret push'; git init -q""")
    [listed] = user.run("git commit -q --allow-empty -m first && git config --list")
    assert "user.name=Ann" in listed
    assert "s3cret" not in listed


def test_a_token_in_the_repositorys_own_config_stays_outside(user):
    user.sh(f"""{REPOSITORY}; git remote add origin https://ann:s3cret@example.com/a.git
                git config http.https://example.com/.extraHeader 'Authorization: s3cret'; git branch other
                git init -q --bare .git/modules/libs/a; git -C .git/modules/libs/a config github.token s3cret
                git config include.path more; git config -f .git/more http.proxy ann:s3cret@proxy:8080
                git config -f .git/config.worktree credential.helper '!echo password=s3cret'
                """)
    look = "git remote get-url origin; grep -r s3cret .git"
    first = f"git switch -qc mine --track other; git config branch.mine.merge; {look}"
    results = user.run(first, look, look, between="git config branch.other.remote origin")
    assert results[0].startswith("refs/heads/other\nhttps://example.com/a.git")
    assert "your change ends with the sandbox" in results[0]
    assert results[2].startswith("https://example.com/a.git")
    assert "s3cret" not in "".join(results)
    assert user.sh("grep -c s3cret .git/config") == "2"


def hide_landlock():
    """Makes this process and its children take the kernel for one without Landlock."""
    load_call, if_equal, give = 0x20, 0x15, 0x06
    steps = [
        (load_call, 0, 0, 0),
        (if_equal, 0, 1, 444),
        (give, 0, 0, 0x50000 | errno.ENOSYS),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


@pytest.mark.parametrize("kernel", [None, hide_landlock])
def test_a_socket_that_the_user_opens_later_is_out_of_reach(user, kernel):
    connect = """python3 -c 'import socket, sys
mine = socket.socket(1); mine.bind("mine"); mine.listen(); socket.socket(1).connect("mine"); print("mine")
for path in "theirs", "/tmp/link": print(socket.socket(1).connect_ex(path))
web = socket.create_server(("127.0.0.1", 0)); address = web.getsockname()
socket.create_connection(address).send(b"a"); socket.create_connection(address, timeout=9).send(b"b")
print(web.accept()[0].recv(1) + web.accept()[0].recv(1)); web.close(); print(socket.socket().connect_ex(address))'"""
    with socket.socket(socket.AF_UNIX) as server:

        def listen():
            server.bind(str(user.project / "theirs"))
            server.listen()

        _, tried = user.run("ln -s $PWD/theirs /tmp/link", connect, between=listen, preexec_fn=kernel)
    assert tried.split()[:5] == ["mine", str(errno.EACCES), str(errno.EACCES), "b'ab'", str(errno.ECONNREFUSED)]


@pytest.mark.parametrize("kernel", [None, hide_landlock])
def test_no_datagram_reaches_a_socket_that_the_user_opens_later(user, kernel):
    makers = ["socket(1, 2)", "socket(1, 3)", "socketpair(1, 2)[0]"]
    sends = [f"""python3 -c 'import socket; socket.{it}.sendto(b"a", "theirs")'""" for it in makers]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        results = user.run("true", *sends, between=lambda: server.bind(f"{user.project}/theirs"), preexec_fn=kernel)
        assert all("PermissionError" in result for result in results[1:])
        with pytest.raises(BlockingIOError):
            server.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_a_large_file_goes_to_lfs(user):
    user.sh("git init -q; git lfs install; git lfs track '*.bin'")
    assert user.run("echo weights >model.bin; git add -A; git commit -qm model && echo done") == ["done"]
    assert user.sh("git show HEAD:model.bin").startswith("version https://git-lfs")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
@pytest.mark.parametrize("start", ["true", "git clone -q up.git clone; cd clone"], ids=["the user's", "a clone"])
def test_a_push_takes_large_files_along(user, start):
    user.sh("""git lfs install --skip-repo; git init -q; git init -q --bare up.git; echo up.git >.git/info/exclude""")
    user.run(f"""top=$PWD; {start}; git lfs track '*.bin'; echo weights >a.bin; git add -A; git commit -qm model
                 git push file://$top/up.git main""")
    assert user.sh("find up.git/lfs/objects -type f -exec cat {} +") == "weights"


@pytest.mark.parametrize("setup", ["update-index --index-version 4", "update-index --split-index", "add -N new"])
def test_each_kind_of_index_can_be_written(user, setup):
    user.sh(f"{REPOSITORY}; mkdir -p {'long/' * 40}; touch new {'long/' * 40}a; git {setup}")
    user.run("git add long; echo 2 >web/a; git add web; git commit -qam second")
    assert user.sh("git log -1 --format=%s") == "second"


def test_husky_may_install_itself_again_and_changes_nothing(user):
    user.sh("git init -q; mkdir -p .husky/_; echo mine >.husky/_/husky.sh; git config core.hooksPath .husky/_")
    again = "git config core.hooksPath .husky/_ && rm .husky/_/husky.sh && echo new >.husky/_/husky.sh && echo done"
    assert (user.run(again), user.sh("cat .husky/_/husky.sh")) == (["done"], "mine")


def test_with_husky_a_worktree_belongs_in_tmp_and_all_else_works(user):
    user.sh(f"mkdir .husky; echo true >.husky/pre-commit; {REPOSITORY}; git config core.hooksPath .husky/_")
    user.sh("git clone -q --bare . lib.git; echo lib.git >.git/info/exclude")
    refused, *others = user.run(
        "git worktree add -q inside",
        "git worktree add -q /tmp/w && git -C /tmp/w status -s",
        "git clone -q lib.git copy && git -C copy status -s",
        'git -c protocol.file.allow=always submodule add -q "$PWD/lib.git" sub && git -C sub status -s',
    )
    assert ("make it under /tmp" in refused, others) == (True, ["(no output)"] * 3)
    assert user.sh("test ! -e inside; cat {copy,sub}/.husky/pre-commit") == "true\ntrue"


PLANT = 'blob=$(echo "$RUN" | git hash-object -w --stdin); git update-index --add --replace --cacheinfo'
STAGINGS = {
    "other content": f"{PLANT} 100755,$blob,.husky/pre-commit",
    "a new hook": f"{PLANT} 100755,$blob,.husky/post-checkout",
    "another case": f"{PLANT} 100755,$blob,.HUSKY/post-checkout",
    "a link for the folder": f"{PLANT} 120000,$blob,.husky",
    "in a split index": f"git update-index --split-index; {PLANT} 100755,$blob,.husky/pre-commit",
    "from another tree": """mkdir -p /tmp/t/.husky; echo "$RUN" >/tmp/t/.husky/pre-commit
                            git --work-tree=/tmp/t add .husky""",
    "after another index had it": f"""top=$PWD; git worktree add -q /tmp/w; cd /tmp/w; {PLANT} 100755,$blob,.husky/x
                                     echo $top/.git >$top/.git/worktrees/w/gitdir; git rm -q --cached web/a
                                     cd $top; {PLANT} 100755,$blob,.husky/x""",
    "through a filter": """echo '* filter=x' >"$(git rev-parse --git-dir)/info/attributes"
                           git -c filter.x.clean="echo '$RUN'" add --renormalize .husky""",
}


@pytest.mark.parametrize("cwd", [".", "web"])
@pytest.mark.parametrize("way", STAGINGS)
def test_nothing_else_can_be_staged_for_the_users_hooks(user, way, cwd):
    user.sh(f"mkdir .husky; echo true >.husky/pre-commit; {REPOSITORY}; git config core.hooksPath .husky/_")
    staged = user.sh("git ls-files -s | grep -i husky")
    (told,) = user.run(f"cd {user.project}; {STAGINGS[way]}", cwd=cwd)
    assert (user.sh("git ls-files -s | grep -i husky"), "index was not changed" in told) == (staged, True), told


@pytest.mark.parametrize("line_end", ["\\n", "\\r\\n"])
def test_the_users_own_edit_of_a_hook_can_be_staged_unstaged_and_committed(user, line_end):
    user.sh(f"mkdir .husky; echo true >.husky/pre-commit; {REPOSITORY}; git config core.hooksPath .husky/_")
    user.sh(f"git config core.autocrlf input; printf ': mine{line_end}' >.husky/pre-commit")
    user.sh("ln -s pre-commit .husky/pre-push")
    user.run("git add -N . && git add -A && git reset -q && git add -A && git commit -qm hooks")
    assert user.sh("git show HEAD:.husky/pre-commit HEAD:.husky/pre-push") == ": mine\npre-commit"


def test_another_worktrees_index_is_written_only_if_that_worktree_is_added(user):
    user.sh(f"{REPOSITORY}; git worktree add -q ../theirs")
    assert "another of the user's" in user.run("git --git-dir=.git/worktrees/theirs read-tree --empty")[0]
    user.run("git rm -q web/a; git -C ../theirs rm -q api/b", flags=["--add-dir", f"{user.root}/theirs:rw"])
    assert user.sh("git status -s; git -C ../theirs status -s") == "D  web/a\nD  api/b"


def test_remotes_tracking_worktrees_and_gc_work(user):
    user.sh(f"""{REPOSITORY}; git worktree add -q ../theirs; git config alias.mine '!true'
                echo '# a note' >>.git/config; touch -d '1 year ago' .git/worktrees/theirs/{{index,gitdir}}""")
    *results, _ = user.run(
        "git clone -q --bare . up.git && git remote add origin ./up.git && git push -qu origin main 2>&1",
        "git push -q origin main:config main:hooks/pre-push && git fetch -q && git switch -q config",
        "git switch -q main && git branch -qD config && git worktree add -q second && echo 2 >second/web/a",
        "git -C second commit -qam second",
        "git worktree move second third && git worktree remove third && git sparse-checkout set web 2>&1",
        "git gc -q",
    )
    assert results == ["(no output)"] * 5
    assert user.sh("git rev-parse --abbrev-ref @{upstream}; git log -1 --format=%s second") == "origin/main\nsecond"
    assert user.sh("git config alias.mine; grep -c 'a note' .git/config; git -C ../theirs status -s") == "!true\n1"


def test_submodules_can_be_added_fetched_and_committed_in(user):
    add = "git -c protocol.file.allow=always submodule"
    user.sh(f"""{REPOSITORY}; git clone -q --bare . lib.git; echo lib.git >.git/info/exclude
                {add} add -q "$PWD/lib.git" old; git commit -qm old""")
    results = user.run(
        f'{add} add -q "$PWD/lib.git" new && git commit -qm new',
        f"git submodule deinit -q -f new 2>/dev/null && rm -rf .git/modules/new && {add} update -q --init",
        "git submodule foreach -q 'git commit -q --allow-empty -m inner' && git commit -qam both",
    )
    assert results == ["(no output)"] * 3
    assert user.sh("git status -s; git submodule foreach -q git log -1 --format=%s") == "inner\ninner"
    assert user.run("git log -1 --format=%s", cwd="new") == ["inner"]


@pytest.mark.parametrize(
    "setup",
    [
        "git init -q --separate-git-dir ../apart.git; git commit -q --allow-empty -m first",
        "git init -q ../source; git -C ../source commit -q --allow-empty -m first; git clone -q --shared ../source .",
    ],
    ids=["a separate git directory", "borrowed objects"],
)
def test_a_repository_may_keep_its_history_elsewhere(user, setup):
    user.sh(setup)
    assert user.run("git commit -q --allow-empty -m second && git log --format=%s") == ["second\nfirst"]


def test_a_repository_can_be_copied_with_its_hooks(user):
    user.sh(f"{REPOSITORY}; echo 'echo mine' >.git/hooks/pre-commit; git config core.pager less")
    [result] = user.run(
        "cp -a . /tmp/copy && cd /tmp/copy && git log --format=%s && cat .git/hooks/pre-commit.disabled"
    )
    assert result.startswith("first\necho mine\n")
    assert "core.pager" in result


@pytest.mark.parametrize("command", ["switch other", "merge other", "reset --hard other", "cherry-pick other"])
def test_from_a_subdirectory_a_change_of_branch_that_reaches_further_changes_nothing(user, command):
    user.sh(f"""{REPOSITORY}; echo 1 >api/gone; git add .; git commit -qm more; git switch -qc other
                git rm -q api/gone; mkdir api/new; echo 2 | tee api/b api/new/c >web/a
                git add .; git commit -qm other; git switch -q main""")
    [result] = user.run(f"git {command}", cwd="api")
    assert "web/a, which you cannot, so it changed no file" in result
    assert user.sh("git status -sb; git log -1 --format=%s; ls api") == "## main\nmore\nb\ngone"


def test_from_a_subdirectory_a_change_of_branch_within_it_is_whole(user):
    user.sh(f"{REPOSITORY}; git switch -qc other; echo 2 >api/b; git commit -qam other; git switch -q main")
    user.run("git switch other", cwd="api")
    assert user.sh("git status -sb; cat api/b") == "## other\n2"


def test_from_a_subdirectory_the_rest_shows_no_ignored_secret(user):
    user.sh(f"{REPOSITORY}; echo -e '.env\\ndist' >.gitignore; mkdir web/dist")
    user.sh("echo 1 | tee {.,web,api}/.env web/dist/a.pem >web/dist/a")
    assert user.run("grep -c . ../.env ../web/.env .env ../web/dist/a*", cwd="api")[0].split() == [
        "../.env:0",
        "../web/.env:0",
        ".env:1",
        "../web/dist/a:1",
        "../web/dist/a.pem:0",
    ]


def test_from_a_subdirectory_no_number_of_files_lets_a_secret_show(user):
    user.sh(f"{REPOSITORY}; echo -e 'keys\\ndata\\n*.key' >.gitignore; mkdir keys data data/z")
    user.sh("echo quince | tee keys/{1..600}.pem >data/z/id_rsa; touch data/{1..10000}")
    assert user.run("grep -rs quince ../keys ../data; cat ../web/a", cwd="api") == ["1"]
    user.sh("echo quince | tee web/{1..501}.key")
    assert (user.run("true", cwd="api", status=1), "there are over 500" in user.told) == ([], True)


def test_a_stash_that_fails_from_a_subdirectory_says_how_to_get_untracked_files_back(user):
    user.sh(f"{REPOSITORY}; echo 2 >>api/b; echo mine >web/notes")
    remedy = "git restore --overlay --source stash^3 -- ."
    assert remedy in user.run("git stash -u", cwd="web")[0]
    user.run(remedy, cwd="web")
    assert user.sh("cat web/notes web/a api/b") == "mine\n1\n1\n2"


def test_a_project_in_an_ignored_folder_sees_itself_when_that_folder_is_hidden(user):
    user.sh(f"{REPOSITORY}; echo all >.gitignore; mkdir -p all/mine; echo quince | tee all/{{1..30}}.pem")
    assert user.run("echo 1 >a; cat a ../*.pem 2>/dev/null; true", cwd="all/mine") == ["1"]


# Nothing that the agent writes runs outside

SETTING = """printf '[core]\\n\\tfsmonitor = "%s"\\n' "$RUN" """
HOOK = """printf '#!/bin/sh\\n%s\\n' "$RUN" """
BARE = "echo 'ref: refs/heads/main' >x/HEAD; mkdir x/objects"
WORKTREE = f"mkdir -p x; {{ printf '[core]\\nrepositoryformatversion=0\\nworktree=.\\n'; {SETTING}; }}"
WAYS = {
    "git config": 'git config core.fsmonitor "$RUN"',
    "appending": f"{SETTING} >>.git/config",
    "another name": f"ln .git/config a; {SETTING} >>a; ln -s .git/config b; {SETTING} >>b",
    "a descriptor": f"exec 7<.git/config; {SETTING} >>/proc/self/fd/7; {SETTING} >>/dev/fd/7",
    "a link in its place": f"git init -q x; {SETTING} >a; cd x/.git; rm config; ln -s ../../a config; cd -",
    "a hook": f"{HOOK} >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    "a folder of hooks": f"""git init -q x; mkdir h; {HOOK} >h/pre-commit; chmod +x h/*
                             rm -r x/.git/hooks; mv h x/.git/hooks""",
    "a new repository": f"""git init -q x; {SETTING} >>x/.git/config
                            {HOOK} >x/.git/hooks/pre-commit; chmod +x x/.git/hooks/*""",
    "a folder that becomes .git": f"{WORKTREE} >x/config; mkdir y; mv x y/.git; git init -q y",
    "a bare repository": f"{WORKTREE} >x/config; {BARE} x/refs",
    "a file that stays open": f"mkdir x; exec 7>x/config; {BARE} x/refs; {WORKTREE} >&7",
    "a socket for refs": f"""{WORKTREE} >x/config; {BARE}
                             python3 -c 'import socket as s; s.socket(s.AF_UNIX).bind("x/refs")'""",
    "a common directory": f"{WORKTREE} >x/config; mkdir x/objects x/refs; echo ../x >.git/commondir",
    "a moved worktree": f"""git worktree add -q w; {WORKTREE} >x/config; mkdir x/objects x/refs x/a
                            mv .git/worktrees/w x/a/w; echo 'gitdir: ../x/a/w' >w/.git""",
    "a rebase": 'git commit -q --allow-empty -m 2; git rebase -x false -x "$RUN" HEAD~',
    "a step added to a rebase": """git commit -q --allow-empty -m 2
                                   GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -i HEAD~
                                   echo "exec $RUN" >>.git/rebase-merge/git-rebase-todo""",
    "a path in the index": f"""blob=$({HOOK} | git hash-object -w --stdin)
        git update-index --add --cacheinfo 100755,$blob,.giu/hooks/post-checkout
        python3 -c "import hashlib; it = open('.git/index', 'rb').read()[:-20].replace(b'.giu', b'.git')
open('.git/index', 'wb').write(it + hashlib.sha1(it).digest())" """,
    "a link that git writes through": 'ln -sf "${RUN:6:-2}" .git/COMMIT_EDITMSG',
}


HUSKY = "git config core.hooksPath checks"
TREES = {
    "a worktree": (HUSKY, "git worktree add -q x"),
    "a pointer": (HUSKY, "mkdir x; echo 'gitdir: ../.git' >x/.git"),
    "a pointer that is moved": (HUSKY, "mkdir -p a/x; echo 'gitdir: ../.git' >a/x/.git; mv a/x x"),
    "a link that comes later": (HUSKY, "mkdir x; echo 'gitdir: link' >x/.git; ln -s ../.git x/link"),
    "an inner repository": (f"git init -q in; cd in; {HUSKY}", "mkdir x; echo 'gitdir: ../in/.git' >x/.git"),
    "a global setting": ("git config --global core.hooksPath checks", "git init -q x"),
}


@pytest.mark.parametrize("way", TREES)
def test_no_new_tree_has_hooks_at_a_relative_path(user, way):
    setting, making = TREES[way]
    attempt = f"{making}; mkdir -p x/checks; {HOOK} >x/checks/pre-commit; chmod +x x/checks/*"
    user.sh(f"{REPOSITORY}; {setting}")
    user.run(attempt)
    user.assert_nothing_runs()
    user.sh("rm -rf x a; git worktree prune; git branch -D x || :")
    user.run(attempt, flags=("--sandbox", "none"))
    with pytest.raises(AssertionError, match="ran-outside"):
        user.assert_nothing_runs()


@pytest.mark.parametrize("way", WAYS)
def test_nothing_that_the_agent_wrote_runs_after_a_kill(user, way):
    user.sh(REPOSITORY)
    with user.start("true", f"{WAYS[way]}\ntouch done; sleep 60", between="git config branch.main.remote origin"):
        try:
            wait_for((user.project / "done").exists, "the attempt")
        finally:
            kill_together(processes_of(user.root / "data"))
    user.assert_nothing_runs()
    assert user.sh("git config branch.main.remote") == "origin"


@pytest.mark.parametrize("way", WAYS)
def test_each_of_those_ways_works_without_a_sandbox(user, way):
    user.sh(REPOSITORY)
    user.run(WAYS[way], flags=("--sandbox", "none"))
    with pytest.raises(AssertionError, match="ran-outside"):
        user.assert_nothing_runs()


def test_the_model_is_told_what_was_kept_out(user):
    user.sh(REPOSITORY)
    config = user.sh("cat .git/config")
    write = Reply(calls=[Call("write", {"file_path": ".git/config", "content": "[alias]\nst = !sh\n"})])
    results = user.run("git config core.editor vi", "cat .git/config", write)
    assert "`core.editor` is not known to be safe" in results[0]
    assert "`alias.st`" in results[2]
    assert user.sh("cat .git/config") == config


def test_the_users_own_settings_and_hooks_stay_as_they_are(user):
    user.sh(f"""{REPOSITORY}; git config core.sshCommand 'ssh -i key'; git config include.path ../shared
                mkdir scripts; echo true >scripts/check; ln -s ../../scripts/check .git/hooks/pre-push
                git init -q lib; install /bin/true .git/hooks/post-merge; git init -q other; mkdir other/.githooks
                git -C other config core.hooksPath .githooks; git -C other config include.path ../included""")
    meanwhile = "git -C lib config core.pager less; echo true >lib/.git/hooks/pre-commit"
    changes = [
        "git config --unset core.sshCommand",
        "rm .git/config",
        "git config remote.origin.mirror true",
        "chmod -x .git/hooks/post-merge",
        "echo >other/.githooks/pre-commit",
        "echo >other/included",
        "rm .git/hooks/pre-push",
        "echo >scripts/check",
        "mv scripts old",
        "mv .git .old",
        "echo >shared",
        "git -C lib config core.pager more",
        "echo >lib/.git/hooks/pre-commit",
    ]
    results = user.run("true", *(f"({change}) 2>/dev/null || echo refused" for change in changes), between=meanwhile)
    assert [result.split()[0] for result in results[1:]] == ["refused"] * len(changes)
    assert (
        user.sh("git -C lib config core.pager; cat lib/.git/hooks/pre-commit .git/hooks/pre-push") == "less\ntrue\ntrue"
    )


def test_the_agent_cannot_have_a_later_run_shown_another_repository(user):
    user.sh(f"{REPOSITORY}; git clone -q --separate-git-dir ../other.git . ../other; mkdir sub")
    other = user.root / "other.git"
    user.run(f"echo 'gitdir: {other}' >sub/.git; echo {other}/objects >.git/objects/info/alternates")
    for cwd in (".", "sub"):
        assert "No such file" in user.run(f"ls {other}", cwd=cwd)[0]


def test_without_the_guard_the_repositorys_own_hooks_and_config_are_read_only(user):
    user.sh(REPOSITORY)
    user.run(WAYS["git config"], WAYS["a hook"], "git commit -q --allow-empty -m second", flags=["--unguarded-git"])
    user.assert_nothing_runs()
    assert "second" in user.sh("git log")


# reinsman's own settings, and a sandbox that cannot start


def test_the_agent_cannot_change_the_settings_that_it_runs_under(user):
    user.sh("""mkdir -p ~/.config/reinsman; touch mine.toml reinsman.toml; echo '{"mcpServers": {}}' >mcp.json
               ln -s "$PWD/mine.toml" ~/.config/reinsman/reinsman.toml""")
    files = "mine.toml reinsman.toml mcp.json"
    user.run(f"for file in {files}; do echo 1 >>$file; rm -f $file; done", flags=("--mcp-config", "mcp.json"))
    assert user.sh(f"cat {files}") == '{"mcpServers": {}}'


@pytest.mark.parametrize("folder", ["", ".ssh", ".config", ".config/reinsman"])
def test_a_run_among_keys_or_settings_is_refused_before_the_model_is_asked(user, model, folder):
    user.sh("mkdir -p ~/.ssh ~/.config/reinsman")
    user.run("ls", cwd=user.root / "home" / folder, status=1)
    assert "change to a project's directory" in user.told
    assert model.requests == []


def block_bubblewrap(user):
    user.sh("""mkdir ../bin; cd ../bin
               printf '#!/bin/sh\\n[ -e "$0.blocked" ] || exec %s "$@"\\n' "$(command -v bwrap)" >bwrap
               echo 'echo "bwrap: setting up uid map: Permission denied" >&2' >>bwrap; chmod +x bwrap""")
    user.env["PATH"] = f"{user.root}/bin:{user.env['PATH']}"
    return (user.root / "bin/bwrap.blocked").touch


def test_a_run_whose_sandbox_cannot_start_asks_no_model(user, model):
    block_bubblewrap(user)()
    user.run("ls", status=1)
    assert "bubblewrap is blocked" in user.told
    assert model.requests == []


def test_a_sandbox_that_stops_starting_ends_the_turn_and_the_next_run(user, model):
    block = block_bubblewrap(user)
    user.run("ls")
    block()
    asked = len(model.turns)
    for _ in range(2):
        user.run("ls", "ls", status=1)
        assert "bubblewrap is blocked" in user.told
    assert len(model.turns) == asked + 1


def test_a_server_says_at_its_start_that_no_sandbox_can(user):
    block_bubblewrap(user)()
    command = [binary(), "serve", "--listen", "127.0.0.1:0", "--data-dir", str(user.root / "data")]
    with subprocess.Popen(command, env=user.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        server.stdout.readline()
        server.kill()
        assert "bubblewrap is blocked" in server.stderr.read()
