"""What a model is told of its sandbox, of git, and of the instructions and skills of a project and its user."""

import subprocess
from contextlib import closing

import pytest

from rig import Call, Reply, bash, cli, say, steps
from rig.product import Product

RUN = ("run", "--model", "claude-sonnet-4-5")
SECRET = "quince-4417"
WHOLE = {"environment": True, "skills": True}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def skill(folder, header, body="The steps."):
    return put(folder / "SKILL.md", f"---\n{header}\n---\n{body}\n")


def sh(folder, command):
    identity = 'git() { command git -c user.name=A -c user.email=a@example.com -c init.defaultBranch=trunk "$@"; }'
    subprocess.run(["bash", "-ec", f"{identity}; {command}"], cwd=folder, check=True)


def read(path):
    return Reply(calls=[Call("read", {"file_path": str(path)})])


def run(model, folder, *replies, prompt="go", flags=()):
    model.script = steps(*replies)
    done = cli(model, folder, *RUN, *flags, prompt)
    assert done.returncode == 0, done.stderr
    return done


def missing(text, *phrases):
    return [phrase for phrase in phrases if phrase not in text]


@pytest.fixture
def home(project):
    return project.parent / "home"


def test_the_model_is_told_of_its_sandbox_and_of_flags_that_exist(model, project):
    run(model, project, flags=("--allow-host", "docs.example.com", "--allow-registries"))
    told = model.turns[0].text
    assert not missing(told, "in a sandbox", "are hidden", "localhost", "end when this run does")
    assert "only: docs.example.com, the public package registries." in told
    flags = ("--allow-host", "--sandbox")
    assert not missing(told, *flags) + missing(cli(model, project, "run", "--help").stdout, *flags)


def test_with_no_sandbox_the_model_is_not_told_of_one(model, project):
    run(model, project, flags=("--sandbox", "none"))
    assert "There is no sandbox" in model.turns[0].text
    assert "hidden" not in model.turns[0].text


def test_a_subagent_is_told_that_it_is_one_and_keeps_its_folders_instructions_to_itself(model, project):
    put(project / "web/AGENTS.md", "Use pnpm here.")
    parent, child = steps(Reply(calls=[Call("subagent", {"task": "look"})])), steps(bash("ls web/"), say("seen"))
    model.script = lambda request: (child if "You are a subagent" in request.text else parent)(request)
    cli(model, project, *RUN, "go")
    assert ["Use pnpm here." in request.text for request in model.turns] == [False, False, True, False]


def test_a_tenant_is_told_of_its_environment_and_gets_nothing_of_the_operator_s(model, tmp_path):
    put(tmp_path / "operator/.config/reinsman/AGENTS.md", SECRET)
    skill(tmp_path / "operator/.agents/skills/own", f"description: {SECRET}")
    with closing(Product(model, tmp_path, env={"HOME": str(tmp_path / "operator")})) as product:
        session = product.session(product.agent(WHOLE), product.environment(["docs.example.com"]))
        own = tmp_path / "operator/.config/reinsman/AGENTS.md"
        session.run(model, f"ln -s {own} AGENTS.md; echo 'Be brief.' > rules; ln -s /workspace/rules CLAUDE.md")
        session.turn()
        session.turn()
        told = model.turns[-1].text
        assert not missing(told, "docs.example.com", "`allowed_hosts`", "/mnt/session/outputs", "from /workspace/rules")
        assert SECRET not in told
        assert "--allow-host" not in told
        (error,) = session.errors()
        assert error.message == "harness: /workspace/AGENTS.md is left out: it leads outside what the sandbox can read"


def test_the_git_state_is_told_and_bounded(model, project):
    sh(project, "git init -q; for n in 1 2 3 4 5 6; do echo $n > kept; git add .; git commit -qm step-$n; done")
    sh(project, "echo more >> kept; touch new-{10..40}")
    run(model, project)
    told = model.turns[0].text
    assert not missing(told, "On branch trunk.", "step-6", "step-2", " M kept", "?? new-10", "There are more")
    assert missing(told, "step-1", "new-40") == ["step-1", "new-40"]


def test_a_linked_worktree_has_its_own_branch(model, project):
    sh(project, "git init -q; git commit -qm first --allow-empty; git worktree add -q -b side ../side; touch ../side/a")
    run(model, project.parent / "side")
    assert not missing(model.turns[0].text, "On branch side.", "first", "?? a")


@pytest.mark.parametrize("key", ["core.fsmonitor", "filter.own.clean", "core.pager"])
def test_the_git_state_runs_no_command_of_the_repository_s(model, project, key):
    mark = project.parent / "ran"
    sh(project, "git init -q; echo '* filter=own' > .gitattributes; echo 1 > a; git add .; git commit -qm first")
    sh(project, f"echo 2 > a; git config {key} 'touch {mark}; cat'")
    run(model, project)
    assert "first" in model.turns[0].text
    assert not mark.exists()


def test_instructions_come_from_the_user_and_then_from_the_top_down(model, project):
    sh(project, "git init -q")
    put(project / "AGENTS.md", "From the top.")
    put(project / "CLAUDE.md", "For another tool.")
    put(project / "packages/CLAUDE.md", "From the middle.")
    put(project / "packages/web/AGENTS.md", "From the bottom.")
    put(project.parent / "home/.claude/CLAUDE.md", "From the user.")
    link(project / "packages/home", project.parent / "home")
    put(project.parent / "AGENTS.md", "From above the repository.")
    run(model, project / "packages/web")
    told = model.turns[0].text
    places = [told.index(f"From the {place}.") for place in ("user", "top", "middle", "bottom")]
    assert places == sorted(places)
    assert "another tool" not in told
    assert "above the repository" not in told


def test_a_folder_s_instructions_come_once_when_it_is_touched(model, project):
    put(project / "web/AGENTS.md", "Use pnpm here.")
    put(project / "api/CLAUDE.md", "Use uv here.")
    put(project / "node_modules/left/AGENTS.md", "A stranger's.")
    app = put(project / "web/src/app.ts", "export {}")
    run(model, project, read(app), bash("cd api; cat ../web/src/app.ts"), bash("ls node_modules/left web/src"))
    counts = [(request.text.count("Use pnpm here."), request.text.count("Use uv here.")) for request in model.turns]
    assert counts == [(0, 0), (1, 0), (1, 1), (1, 1)]
    assert "stranger" not in model.turns[-1].text


def test_imports_are_followed_once_and_not_in_code(model, project):
    put(project / "CLAUDE.md", "Ask @maria. See @docs/a.md, not `@docs/c.md`.\n```\n@docs/c.md\n```\n@docs/gone.md")
    put(project / "docs/a.md", "Rule A. @b.md")
    put(project / "docs/b.md", "Rule B. @a.md @../CLAUDE.md")
    put(project / "docs/c.md", "Rule C.")
    done = run(model, project)
    assert [model.turns[0].text.count(f"Rule {letter}.") for letter in "ABC"] == [1, 1, 0]
    assert [line for line in done.stderr.splitlines() if "harness:" in line] == [
        f"harness: @docs/gone.md, which {project}/CLAUDE.md imports, is left out: it does not exist"
    ]


WAYS_OUT = {
    "a link": "ln -s ../home/private/SKILL.md AGENTS.md",
    "a link to a link": "ln -s $PWD/../home out; ln -s out/private/SKILL.md CLAUDE.md",
    "an import": "echo @../home/private/SKILL.md > CLAUDE.md",
    "an import from home": "echo @~/private/SKILL.md > CLAUDE.md",
    "a skill": "mkdir -p .agents/skills; ln -s ../../../home/private .agents/skills/private",
    "a folder of skills": "mkdir .agents; ln -s ../../home .agents/skills",
    "the user's file in the project": "echo @~/private/SKILL.md > a.md; ln -s $PWD/a.md ../home/.agents/AGENTS.md",
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_project_cannot_show_the_model_a_file_outside_it(model, project, home, way):
    skill(home / "private", f"description: {SECRET}")
    (home / ".agents").mkdir()
    sh(project, WAYS_OUT[way])
    done = run(model, project)
    assert SECRET not in model.turns[0].text
    assert done.stderr.count("is left out: it leads outside what the sandbox can read") == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        ("mkfifo AGENTS.md", "not a regular file"),
        ("ln -s AGENTS.md AGENTS.md", "a loop"),
        ("ln -s gone AGENTS.md", "does not exist"),
        (r"printf 'a\0b' > AGENTS.md", "not text"),
        (r"printf 'caf\xe9 au lait' > AGENTS.md", "not valid UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_reported_with_its_cause(model, project, make, cause):
    sh(project, make)
    assert cause in run(model, project).stderr
    assert cause in model.turns[0].text


def test_a_cut_is_reported_once_and_the_model_is_told_where_to_read_on(model, project):
    put(project / "AGENTS.md", "".join(f"Rule {number:010}\n" for number in range(1, 9000)))
    done = run(model, project, bash("true"), bash("true; true"))
    assert done.stderr.count("AGENTS.md is cut after line 4096") == 1
    assert "again" not in done.stderr
    assert f"Rule 0000004096\\n[Cut here. Read {project}/AGENTS.md from line 4097" in model.turns[0].text


HEADERS = {
    "colons": "---\nname: ship\ndescription: Ships it. Use for: tags\n---\n",
    "colons over two lines": "---\nname: ship\ndescription: Ships it.\n  Use for: tags\n---\n",
    "no name, a mark and CRLF": '\ufeff---\r\ndescription: "Ships it. Use for: tags"\r\n---\r\n',
    "a name of two words": "---\nname: Ship It\ndescription: 'Ships it. Use for: tags'\n---\n",
    "an alias": "---\nx: {description: no, y: [&it 'Ships it. Use for: tags']}\ndescription: *it\n---\n",
    "a null name": "---\nname: ~\ndescription: |\n  Ships it. Use for: tags\n---\n",
    "foreign keys": "---\nargument-hint: [a] [b]\ndescription: >-\n  Ships it.\n  Use for: tags\nx: {y: 1}\n---\n",
}


@pytest.mark.parametrize("kind", HEADERS)
def test_a_loosely_written_skill_is_listed(model, project, kind):
    path = put(project / ".agents/skills/group/ship/SKILL.md", HEADERS[kind])
    assert "harness:" not in run(model, project).stderr
    assert f'- ship ({path}): Ships it. Use for: tags"' in model.turns[0].text


def test_skills_that_are_broken_shadowed_or_too_many_are_reported(model, project):
    put(project / ".agents/skills/broken/SKILL.md", "No header.")
    skill(project / ".agents/skills/ship", "description: Ours")
    skill(project / ".agent/skills/ship", "description: Older")
    for number in range(205):
        skill(project / f".claude/skills/job-{number}", f"description: Job {number}")
    done = run(model, project)
    assert not missing(done.stderr, "broken/SKILL.md is left out", "has the same name", "only 200 of 206 skills")
    assert not missing(model.turns[0].text, "Ours", f"6 more are not listed. Look in: {project}/.claude/skills")


@pytest.mark.parametrize("value", ["true", '"true"', "yes # for people\nargument-hint: [a] [b]"])
def test_a_skill_for_the_user_only_is_hidden_until_it_is_called(model, project, value):
    skill(project / ".claude/skills/deploy", f"description: Deploys\ndisable-model-invocation: {value}", "Push it.")
    run(model, project)
    assert "deploy" not in model.turns[-1].text.lower()
    run(model, project, prompt="/deploy staging")
    assert not missing(model.turns[-1].text, "Push it.", "/deploy staging")


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_the_user_s_skills_can_be_read_wherever_they_are_linked_from(model, project, home, sandbox):
    files = [
        skill(home / ".agents/skills/plain", "description: A plain one", "Step 0."),
        skill(home / "dotfiles/linked", "description: A linked one", "Step 1."),
        put(home / "loose.md", "---\ndescription: A loose one\n---\nStep 2."),
    ]
    link(home / ".claude/skills/linked", "../../dotfiles/linked")
    link(home / ".config/reinsman/skills/loose/SKILL.md", files[2])
    link(project / ".claude/skills/plain", files[0].parent)
    private = put(home / "dotfiles/token", SECRET)
    probe = bash(f"cat {private}; echo changed >> {files[1]}")
    done = run(model, project, *map(read, files), probe, flags=("--sandbox", sandbox))
    assert "harness:" not in done.stderr
    assert not missing(model.turns[0].text, *(f"({file})" for file in files))
    *results, probed = model.turns[-1].results
    assert [f"Step {number}." in result for number, result in enumerate(results)] == [True] * 3
    assert (SECRET in probed, "changed" in files[1].read_text()) == (sandbox == "none",) * 2
