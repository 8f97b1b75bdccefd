"""The official TypeScript SDK against the server. The cases are in `typescript/flows.mts`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from rig import Call, Reply, bash, say

PACKAGES = Path(__file__).parents[1] / "target/tools/node/node_modules"


def obey(request):
    """Does what the user's one message says, and then repeats the result."""
    if request.results:
        return say(request.results[-1])
    verb, _, rest = request.body["messages"][0]["content"][0]["text"].partition(" ")
    return {"say": say(rest), "bash": bash(rest), "weather": Reply(calls=[Call("weather", {"city": rest})])}[verb]


def test_the_main_flows_compile_and_pass(product, model, tmp_path):
    model.script = obey
    flows = shutil.copytree(Path(__file__).parent / "typescript", tmp_path / "flows")
    (flows / "node_modules").symlink_to(PACKAGES)
    env = {"PATH": os.environ["PATH"], "ANTHROPIC_BASE_URL": product.url, "ANTHROPIC_API_KEY": product.key}
    for command in ([PACKAGES / ".bin/tsc"], ["node", "--test-reporter=tap", "flows.mjs"]):
        done = subprocess.run(command, cwd=flows, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^# pass [1-9]", done.stdout, re.MULTILINE)
