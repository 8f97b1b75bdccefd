"""`/openapi.json`. Every other case holds its own requests and replies against it, through `rig.conformance`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import schemathesis

from rig.openapi import Description

AGENT = {"name": "a", "model": "claude-sonnet-4-5"}


@pytest.fixture(scope="module")
def description(shared):
    return Description(shared.http.get("/openapi.json", headers={"x-api-key": ""}).json())


def test_it_is_valid_and_each_name_stands_for_one_thing(description):
    document = description.document
    schemathesis.openapi.from_dict(document).validate()
    assert len(description.operations) == sum(map(len, document["paths"].values()))
    names = set(document["components"]["schemas"])
    assert set(re.findall(r'"#/components/schemas/(.*?)"', json.dumps(document))) == names
    # A type whose name was taken gets a number.
    assert [name for name in names if name[-1].isdigit()] == []


def test_the_server_knows_each_route_that_it_describes_and_which_need_a_key(shared, description):
    for path, methods in description.document["paths"].items():
        for method, operation in methods.items():
            url = re.sub(r"{\w+}", "x", path)
            assert not re.search("no route|does not take", shared.http.request(method, url).text[:200])
            needs_key = shared.http.request(method, url, headers={"x-api-key": ""}).status_code == 401
            assert needs_key == ("security" not in operation)


def test_a_disagreement_with_the_server_is_noticed(shared, description):
    agent = shared.http.post("/v1/agents", json=AGENT).json()

    def faults(url="/v1/agents", body=AGENT, reply=agent):
        exchange = httpx2.URL(url), json.dumps(body).encode(), 200, json.dumps(reply).encode()
        return " ".join(description.faults("POST", *exchange))

    assert faults() == ""
    assert "colour" in faults(body={**AGENT, "colour": "red"})
    assert "colour" in faults(url="/v1/agents?colour=red")
    assert "colour" in faults(reply={**agent, "model": {**agent["model"], "colour": "red"}})
    assert "version" in faults(reply={**agent, "version": "1"})
    assert "route" in faults(url="/v1/colours")


@pytest.mark.timeout(600)
def test_generated_requests_cause_no_server_error():
    options = ["--phases", "fuzzing", "--max-examples", "3", "--seed", "1"]
    command = [sys.executable, Path(__file__).parent / "fuzz.py", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    reached, operations = map(int, re.search(r"Answered with 200: (\d+) of (\d+)", done.stdout).groups())
    assert reached > operations / 2
