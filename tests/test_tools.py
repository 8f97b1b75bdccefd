"""The built-in tools, where they depend on more than the sandbox."""

import json

from rig import Call, Reply, cli, say, steps

RUN = ("run", "--model", "claude-sonnet-4-5")


def test_a_write_after_a_resume_does_not_erase_what_the_user_saved_meanwhile(model, project):
    (project / "app.py").write_text("first = 1\n")
    read = Reply(calls=[Call("read", {"file_path": "app.py"})])
    write = Reply(calls=[Call("write", {"file_path": "app.py", "content": "first = 2\n"})])
    model.script = steps(read)
    done = cli(model, project, *RUN, "--json", "look")
    (project / "app.py").write_text("first = 1\nmine = True\n")
    model.script = lambda request: write if len(request.results) == 1 and request.tools else say("done")
    cli(model, project, *RUN, "--resume", json.loads(done.stdout.splitlines()[0])["session_id"], "change it")
    assert "has changed" in model.turns[-1].results[-1]
    assert (project / "app.py").read_text() == "first = 1\nmine = True\n"
