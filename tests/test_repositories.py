"""Repositories as session resources."""

import shutil
import subprocess
import threading

import anthropic
import pytest

from rig import bash, in_turn
from rig.services import Host, git_host

TOKEN = "real-secret-4be07c19d2"
COMMIT = "git -c user.name=t -c user.email=t@example.com commit -q"


@pytest.fixture
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("git")


def cloning(product, host, hosts=("127.0.0.2",), agent=None, **fields):
    repository = {"type": "github_repository", "url": f"{host.url}/team/repo.git", "authorization_token": TOKEN}
    return product.session(agent, product.environment(list(hosts)), resources=[repository | fields])


def push(root, path, text, ref):
    """Adds a commit to the host's repository, and returns its id."""
    (root / "seed" / path).parent.mkdir(parents=True, exist_ok=True)
    (root / "seed" / path).write_text(text)
    script = f"git add . && {COMMIT} -m more && git push -q ../team/repo.git 'HEAD:{ref}' && git rev-parse HEAD"
    return subprocess.check_output(script, shell=True, cwd=root / "seed", text=True).strip()


def test_a_branch_is_cloned_once_to_a_path_that_no_shell_reads(product, model, root):
    with Host(git_host(root, TOKEN)) as host:
        push(root, ".claude/skills/ship/SKILL.md", "---\ndescription: Ships it\n---\n", "refs/heads/a/$(b);c")
        checkout = {"type": "branch", "name": "a/$(b);c"}
        session = cloning(product, host, checkout=checkout, mount_path="/workspace/-x/$(id) y")
        assert session.run(model, "git -C ./-x/* branch --show-current") == "a/$(b);c\n"
        assert "Ships it" in model.turns[0].text
        session.run(model, "rm -rf ./-x")
        product.kill_sandboxes()
        product.restart()
        assert (session.run(model, "ls -A"), session.errors()) == ("(no output)", [])


def test_a_clone_s_instructions_and_git_state_are_told_once(product, model, root):
    with Host(git_host(root, TOKEN)) as host:
        push(root, "AGENTS.md", "Indent with tabs.", "refs/heads/main")
        session = cloning(product, host, agent=product.agent({"environment": True}))
        session.run(model, "touch repo/made")
        session.run(model, "true")
    told = model.turns[-1].text
    assert [told.count(text) for text in ("Indent with tabs.", "On branch main.", "?? made")] == [1, 1, 1]


def test_a_session_whose_sandbox_cannot_start_for_its_clone_still_answers(product, model, root):
    (product.data / "sandboxes").mkdir(exist_ok=True)
    with Host(git_host(root, TOKEN)) as host:
        session = cloning(product, host)
        (product.data / "sandboxes" / session.id).write_text("in the way of its directory")
        assert (session.turn().type, session.answer()) == ("end_turn", "done")
    assert (session.errors()[0].message[:8], host.hits) == ("sandbox:", [])


@pytest.mark.parametrize("ref", ["refs/heads/main", "refs/pull/1/head"])
def test_a_commit_is_checked_out_even_if_no_branch_leads_to_it(product, model, root, ref):
    with Host(git_host(root, TOKEN)) as host:
        sha = push(root, "new", "text", ref)
        session = cloning(product, host, checkout={"type": "commit", "sha": sha})
        assert session.run(model, "cd repo && git status -s && git rev-parse HEAD") == f"{sha}\n"


@pytest.mark.parametrize(
    ("kind", "status", "fields"),
    [
        ("authentication", None, {"authorization_token": None}),
        ("checkout", None, {"checkout": {"type": "branch", "name": "absent"}}),
        ("checkout", None, {"checkout": {"type": "commit", "sha": "a" * 40}}),
        ("clone", None, {"hosts": []}),
        ("clone", 500, {}),
        ("forbidden", 403, {}),
        ("not_found", 404, {}),
    ],
)
def test_a_failed_clone_is_named_leaves_nothing_and_the_turn_goes_on(product, model, root, kind, status, fields):
    serve = git_host(root, TOKEN)
    with Host(lambda hit: (status, {}, b"") if status else serve(hit)) as host:
        session = cloning(product, host, **fields)
        assert session.run(model, "ls -A").startswith("(no output)\n[Not all was put in your sandbox. ")
    [error] = session.errors()
    assert error.message in session.results()[-1]
    assert (error.type, error.repository_url) == (f"repository_{kind}_error", f"{host.url}/team/repo.git")


def test_a_clone_that_a_crash_cuts_short_is_made_again(product, model, root):
    serve, asked, released = git_host(root, TOKEN), threading.Event(), threading.Event()

    def stall(hit):
        if hit.method == "POST" and not asked.is_set():
            asked.set()
            released.wait(30)
        return serve(hit)

    with Host(stall) as host:
        model.script = in_turn(bash("ls -A; cat repo/README.md"))
        session = cloning(product, host)
        session.tell()
        assert asked.wait(20)
        product.restart()
        session.idle()
        released.set()
    assert (session.results(), session.errors()) == (["repo\nfirst commit\n"], [])


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"url": "--upload-pack=touch x"}, "url"),
        ({"url": "ext::sh -c id"}, "url"),
        ({"url": "file:///etc"}, "url"),
        ({"url": "https://example.com/"}, "url"),
        ({"checkout": {"type": "branch", "name": "--orphan"}}, "checkout.name"),
        ({"checkout": {"type": "commit", "sha": "HEAD"}}, "checkout.sha"),
        ({"mount_path": "/usr/local"}, "mount_path"),
        ({"mount_path": "/workspace/"}, "mount_path"),
        ({"mount_path": "/workspace/../etc"}, "mount_path"),
        ({"mount_path": "/workspace/one/inside"}, "mount_path"),
    ],
)
def test_a_bad_repository_is_refused_by_its_field(shared, fields, path):
    one, two = ({"type": "github_repository", "url": f"https://example.com/{name}"} for name in ("one", "two"))
    with pytest.raises(anthropic.BadRequestError, match=rf"resources\[1\].{path}: "):
        shared.session(resources=[one, two | fields])


@pytest.mark.skipif(not shutil.which("git-lfs", path="/usr/bin:/usr/local/bin"), reason="git-lfs is not installed")
def test_a_served_agent_s_commit_stores_a_large_file_in_lfs(product, model):
    track = "git init -qb main; echo '*.bin filter=lfs -text' > .gitattributes; echo weights > a.bin"
    stored = product.session().run(model, f"{track}; git add .; git commit -qm first; git show HEAD:a.bin")
    assert stored.startswith("version https://git-lfs")
