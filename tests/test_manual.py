"""The manual's examples are run as they are written, and its links lead somewhere."""

import ast
import os
import re
import shlex
import subprocess
from pathlib import Path

import anthropic
import pytest

from rig import bash, binary, cli, in_turn
from rig.product import MODEL, clean_env

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# These never end, or need a cluster, another program or a model that can really work. Other tests run their like.
ONLY_PARSED = re.compile(
    r"^reinsman( (serve|worker|migrate|eval|ablate|sprint|attach|console) |$)|--(detach|sandbox|harness) |keys revoke"
)
BLANKS = {"/backups/": "../", "$URL": "http://host", "…": "0" * 32, "$ENVIRONMENT": "env_" + "0" * 32}
ONLY_COMPILED = re.compile(r"webhooks\.unwrap|work\.worker")


def examples(language):
    # The tutorial's build on each other, so it has a test of its own.
    pages = (page for page in PAGES if page.stem != "tutorial")
    blocks = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)) for page in pages)
    return [pytest.param(block, id=f"{page.stem}-{n}") for page, found in blocks for n, block in enumerate(found)]


def commands(block):
    """Each `reinsman` command's words, without what is piped to it or where its output goes."""
    for line in block.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\w+=\S+ |[^#]*\| )*(reinsman(?: [^>]*|$))", line):
            yield shlex.split(found[1], comments=True)


@pytest.mark.parametrize("block", [it for it in examples("sh") if list(commands(it.values[0]))])
def test_commands(block, model, project):
    model.script = in_turn(bash("echo made > file"))
    env = {
        **clean_env(model, project.parent / "home"),
        "REINSMAN_MODEL": MODEL,
        "GITHUB_TOKEN": "a-token-of-some-length",
    }
    (project / "tests").mkdir()

    def run(words):
        done = subprocess.run([binary(), *words], cwd=project, env=env, input="a diff", capture_output=True, text=True)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout

    session = re.search(r"sesn_\w+", run(["run", "--json", "go"]))[0]
    for blank, filled in {"$id": session, **BLANKS}.items():
        block = block.replace(blank, filled)
    for words in commands(block):
        if ONLY_PARSED.search(" ".join(words) + " " * (len(words) > 1)):
            run([*words[1:], "--help"])
        else:
            output = run(words[1:])
            if "export" in words:
                (project / "tests/rename.jsonl").write_text(output)


# test_bindings.py runs those of our own package.
@pytest.mark.parametrize("block", [it for it in examples("python") if "import reinsman" not in it.values[0]])
def test_python(block, product, project, monkeypatch):
    code = compile(block, "the manual", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if ONLY_COMPILED.search(block):
        return
    monkeypatch.chdir(project)
    (project / "sales.csv").write_text("a,b\n")
    agent, environment = product.agent(), product.environment()
    names = {"anthropic": anthropic, "URL": product.url, "KEY": product.key, "token": os.urandom(8).hex()}
    names |= {"client": product.sdk, "api": product.api, "agent": agent, "session": product.session(agent, environment)}
    exec(code, names | dict.fromkeys(["environment", "online", "offline"], environment))


@pytest.mark.parametrize("block", [it for it in examples("toml") if not it.values[0].startswith("prompt =")])
def test_configuration(block, model, project):
    (project / "agent.toml").write_text(block)
    env = {**clean_env(model, project.parent / "home"), "GITHUB_TOKEN": "a-token-of-some-length", "TRACKER_TOKEN": "t"}
    command = [binary(), "run", "--config", "agent.toml", "--resume", "sesn_" + "0" * 32]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert "there is no session" in done.stderr, "the file is read before the session is looked for"


@pytest.mark.parametrize("block", examples("cedar"))
def test_policies(block, model, project):
    (project / "policy.cedar").write_text(block)
    model.script = in_turn(bash("touch staging"), bash("touch production"))
    cli(model, project, "run", "--model", MODEL, "--interventions", "policy.cedar", "go")
    assert {"staging", "production"} & set(os.listdir(project)) == {"staging"}


def test_rust(model, project):
    def squeezed(text):
        return re.sub(r"\s+", "", text)

    source = squeezed((ROOT / "crates/reinsman/examples/manual.rs").read_text())
    for example in examples("rust"):
        assert all(squeezed(part) in source for part in example.values[0].split("\n\n")), example.id
    (project / "agent.toml").write_text(f'model = "{MODEL}"')
    model.script = lambda request: in_turn(*([bash("echo new >> file")] if "Make" in request.text else []))(request)
    command, env = Path(binary()).parent / "examples/manual", clean_env(model, project.parent / "home")
    printed = subprocess.run(command, cwd=project, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "+new" in printed
    assert printed.endswith("paused after the model\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings], (path, anchor)
