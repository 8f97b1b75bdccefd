"""The console folds a log by itself. On random histories it must agree with the server. `HISTORIES=100` tries more."""

import json
import os
import re
from itertools import count
from random import Random

import pytest
from playwright.sync_api import expect

from rig import INTERRUPT, WEATHER, Call, Fault, Reply, Session, confirmation, result, say, wait_for
from rig.product import TOOLSET
from test_console import unfinished

MOVES = 16
ASK_FOR_GLOB = {**TOOLSET, "configs": [{"name": "glob", "permission_policy": {"type": "always_ask"}}]}
STATUSES = {None: "Idle", "requires_action": "Waiting for you", "retries_exhausted": "Failed"}
# Every message, call and result holds one, so that it can be told in the page and in the prompt.
MARK = re.compile(r"mark\d+x")

ROWS = """() => [...document.querySelectorAll("article:not([data-undone])")].map((row) => ({
    text: row.textContent, badges: [...row.querySelectorAll(".badge")].map((it) => it.textContent),
}))"""


class History:
    def __init__(self, seed, model, product):
        self.random, self.product, self.marks = Random(seed), product, (f"mark{number}x" for number in count())
        self.session = product.session(product.agent(tools=[ASK_FOR_GLOB, WEATHER]))
        self.replies = []
        model.script = lambda _: self.replies.pop(0) if self.replies else say(next(self.marks))

    def get(self, route="", **params):
        return self.product.http.get(f"/v1/sessions/{self.session.id}{route}", params=params).raise_for_status().json()

    def move(self):
        awaited = self.get("/state")["summary"]["awaited"]
        forward = [self.answer, self.answer, self.interrupt] if awaited else [self.turn, self.turn, self.cut_short]
        self.random.choice([*forward, *forward, self.rewind, self.rewind, self.rewind, self.fork])()
        wait_for(lambda: self.get()["status"] == "idle", "the session to rest")

    def call(self):
        mark = next(self.marks)
        passes, fails = (Call("bash", {"command": it}) for it in (f"echo {mark}", f"echo {mark}; false"))
        missing = Call("read", {"file_path": mark})
        return self.random.choice(
            [passes, fails, missing, Call("glob", {"pattern": mark}), Call("weather", {"city": mark})]
        )

    def turn(self):
        calls = [Reply(next(self.marks), [self.call(), self.call()]) for _ in range(self.random.randrange(3))]
        self.replies = calls + [Fault(403, "permission_error")] * (self.random.random() < 0.3)
        self.session.tell(next(self.marks))

    def cut_short(self):
        self.replies = [unfinished("never logged")]
        self.session.tell(next(self.marks))
        wait_for(lambda: not self.replies, "the request")
        self.interrupt()

    def interrupt(self):
        self.session.send(INTERRUPT)
        wait_for(lambda: not self.get("/state")["queued"], "the interrupt to be taken")

    def answer(self):
        awaited = self.random.choice(self.get("/state")["summary"]["awaited"])
        verdict = confirmation(awaited["call"], self.random.choice(["allow", "deny"]))
        self.session.send(verdict if awaited["confirmation"] else result(awaited["call"], next(self.marks)))

    def go_back(self, route):
        # Most entries are the log's own, and lead to the same few moments.
        log = self.get("/log")["data"]
        event = self.random.choice(self.random.choice([log, log[-20:]]))
        sent = self.product.http.post(f"/v1/sessions/{self.session.id}/{route}", json={"event_id": event["id"]})
        return sent.raise_for_status().json()["id"]

    def rewind(self):
        self.go_back("rewind")

    def fork(self):
        self.session = Session(self.product.api, self.go_back("fork"))


def compare(console, history):
    session, log = history.get(), history.get("/log")["data"]
    awaited = {it["call"] for it in history.get("/state")["summary"]["awaited"]}
    blocks = [b for m in history.get("/prompt", event_id=log[-1]["id"], after=True)["messages"] for b in m["content"]]
    console.visit(f"/sessions/{session['id']}")
    expect(console.page.locator(".heading .badge")).to_have_text(STATUSES[session["idle_reason"]])
    expect(console.page.get_by_role("main")).not_to_contain_text("Reading the log")
    rows = console.page.evaluate(ROWS)

    assert set(MARK.findall(json.dumps(rows))) == set(MARK.findall(json.dumps(blocks)))
    asking = {MARK.search(json.dumps(it["input"]))[0] for it in log if it["id"] in awaited}
    results = {it["tool_use_id"]: it for it in blocks if it["type"] == "tool_result"}
    for call in (it for it in blocks if it["type"] == "tool_use"):
        mark, given = MARK.search(json.dumps(call["input"]))[0], results.get(call["id"])
        (row,) = (it for it in rows if mark in it["text"])
        assert any(it.startswith("Needs") for it in row["badges"]) == (mark in asking), row
        if not awaited:
            assert bool({"Failed", "Denied", "Interrupted"} & set(row["badges"])) == given["is_error"], (row, given)
            was_interrupted = "interrupted" in json.dumps(given) and "Denied" not in row["badges"]
            assert ("Interrupted" in row["badges"]) == was_interrupted, (row, given)

    if (usage := session["usage"])["input_tokens"]:
        console.follow("Usage")
        console.shows(f"Tokens in{usage['input_tokens']:,}Tokens out{usage['output_tokens']:,}Cache")


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "2"))))
def test_the_page_has_the_conversation_status_and_tokens_that_the_server_has(seed, console, model, product):
    # Tall enough for every row to be drawn.
    console.page.set_viewport_size({"width": 800, "height": 8000})
    console.open("/agents")
    history = History(seed, model, product)
    for number in range(1, MOVES + 1):
        history.move()
        if number % 4 == 0:
            compare(console, history)
