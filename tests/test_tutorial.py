"""The tutorial is followed from its first line to its last, with a scripted model."""

import re
import subprocess
import sys
from pathlib import Path

from rig import bash, binary, in_turn, say, steps, wait_for
from rig.product import clean_env, free_port, kill_together, processes_of
from rig.team import Team, role, verdict

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
FIX = "sed -i 's|- percent_off|* (100 - percent_off) / 100|' price.py"


def test_each_step_does_what_the_text_says(model, project):
    port = free_port()
    *commands, serve = re.findall(r"^```sh\n(.*?)^```", TUTORIAL, re.S | re.M)
    [program] = re.findall(r"^```python\n(.*?)^```", TUTORIAL.replace("7346", str(port)), re.S | re.M)
    env = clean_env(model, project.parent / "home") | {"REINSMAN_LISTEN": f"127.0.0.1:{port}", "EMAIL": "a@example.com"}
    env |= {"PATH": f"{Path(binary()).parent}:{env['PATH']}", "GIT_AUTHOR_NAME": "a", "GIT_COMMITTER_NAME": "a"}
    fix = in_turn(bash(FIX), say("Fixed."), say("It takes a share off."))
    team = Team(steps(bash("echo '# checked' >> price.py")), evaluator=lambda r: verdict(10) if r.step else bash("ls"))
    model.script = lambda r: team(r) if role(r) == "planner" or "ValueError" in r.text else fix(r)

    def shell(script, **how):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **how}
        return subprocess.Popen(["bash", "-ec", script], cwd=project, env=env, text=True, **pipes)

    with shell("".join(commands), stderr=subprocess.STDOUT) as terminal:
        shown = terminal.communicate()[0]
    assert terminal.returncode == 0, shown
    assert re.search(r"Changed 1 file:\n  M price.py\n.*\n\?\? notes.txt\n.*It takes a share off.*Passed", shown, re.S)

    model.script = steps(bash("python3 -c 'print(2 ** 100)'"), say("It has 31 digits."))
    with shell(serve.replace("reinsman serve", "exec reinsman serve")) as server:
        try:
            env["REINSMAN_API_KEY"] = server.stdout.readline().strip()
            wait_for(lambda: subprocess.call(["curl", "-sf", f"127.0.0.1:{port}/healthz"], env=env) == 0, "the server")
            assert subprocess.check_output([sys.executable, "-c", program], env=env, text=True) == "It has 31 digits.\n"
        finally:
            server.terminate()
            kill_together(processes_of(project.parent / "home"))
    assert model.turns[-1].results[0].strip() == str(2**100)
