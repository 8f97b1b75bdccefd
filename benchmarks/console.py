"""How the web console keeps up with a session of 50,000 events.

scripts/bench console
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

from rig import Call, Model, Product, Reply, Session, in_turn, message, say, until_idle
from rig.browser import Console, chromium

EVENTS = 50_000
REPEATS = 5

# Jumps to a new place in the list at each frame, so that every row in view is drawn anew.
SCROLL = """async (list) => {
    const frames = [];
    for (let jump = 1, before = performance.now(); jump <= 100; jump++) {
        list.scrollTop = list.scrollHeight * (1 - jump / 100);
        await new Promise(requestAnimationFrame);
        frames.push(performance.now() - before);
        before = performance.now();
    }
    return frames;
}"""


def long_session(model: Model, product: Product) -> Session:
    session = product.session(product.agent(harness={"context": {"strategy": "recent", "window_tokens": 30_000}}))
    session.run(model, "seq 1000 > numbers")
    reads = [Call("read", {"file_path": "numbers", "view_range": [n, n + 40]}) for n in range(1, 9)]
    for turn in count():
        if product.http.get(f"/v1/sessions/{session.id}/log?from={EVENTS}&to={EVENTS + 1}").json()["data"]:
            break
        replies = [Reply(f"Step **{n}** of `{turn}`.", [Call(c.name, c.input) for c in reads]) for n in range(100)]
        model.script = in_turn(*replies)
        with product.api.sessions.events.stream(session.id) as stream:
            product.api.sessions.events.send(session.id, events=[message(f"Turn {turn}")])  # type: ignore[list-item]
            until_idle(stream)
        model.requests.clear()
    return session


def measure(console: Console, model: Model, session: Session) -> None:
    page = console.page

    def report(name: str, act: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> None:
        times = []
        for _ in range(REPEATS):
            prepare()
            start = time.perf_counter()
            act()
            times.append(time.perf_counter() - start)
        print(f"{name}: {statistics.median(times) * 1000:.0f} ms")

    def until_drawn(selector: str) -> None:
        page.evaluate(
            "async (it) => { while (!document.querySelector(it)) await new Promise(requestAnimationFrame) }", selector
        )

    def show(view: str, selector: str) -> None:
        page.evaluate("(view) => document.querySelector(`.tabs [href$=${view}]`).click()", view)
        until_drawn(selector)

    def load(selector: str) -> None:
        console.visit(f"/sessions/{session.id}")
        until_drawn(selector)

    def press(key: str, selector: str) -> None:
        page.keyboard.press(key)
        until_drawn(selector)

    def turn() -> None:
        answer = f"https://example.com/{time.monotonic_ns()}"
        model.script = in_turn(say(answer))
        press("Enter", f"article [href='{answer}']")

    console.open("/agents")
    report("Open the session, see its end and be able to send", partial(load, ".conversation:has(article) .composer"))
    # The totals in the heading need every entry.
    report("Open the session, and have all its log", partial(load, ".about b"))
    report("Send a message and see the reply", turn, lambda: console.fill({"Message": "More"}))
    for view, selector in (("timeline", ".lanes"), ("log", ".log-line"), ("transcript", "article")):
        report(f"Switch to the {view}", partial(show, view, selector), partial(show, "threads", "table"))
    report("See what the model saw at the last step", partial(press, "k", ".message"), partial(load, ".about b"))
    page.keyboard.press("Escape")
    frames = sorted(console.region("Transcript").evaluate(SCROLL))
    print(f"A frame while jumping through the transcript: {frames[50]:.0f} ms, and {frames[95]:.0f} ms at the 95th")
    print(f"Elements in the page: {page.locator('*').count()}")
    print(f"JavaScript heap: {page.evaluate('performance.memory.usedJSHeapSize') / 1e6:.0f} MB")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model()) as model,
        closing(Product(model, Path(root))) as product,
    ):
        session = long_session(model, product)
        with chromium() as browser:
            measure(Console(browser.new_page(viewport={"width": 1440, "height": 900}), product), model, session)


if __name__ == "__main__":
    main()
