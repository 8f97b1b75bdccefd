"""Long logs: of large events, of many events, of many turns and of many threads."""

from __future__ import annotations

import json

from rig import Call, Reply, bash, say

from .bench import SHORT_MEMORY, Bench, Scene, call


def read_routes(bench: Bench, session: str) -> None:
    first = bench.get(f"{session}/events", limit=1)["data"][0]["id"]
    last = bench.get(f"{session}/events", types="span.model_request_start", order="desc", limit=1)["data"][0]["id"]
    bench.reads(
        {
            "the session": session,
            "its last 100 events": f"{session}/events?order=desc&limit=100",
            "events of a type that it lacks": f"{session}/events?types[]=user.interrupt",
            "its threads": f"{session}/threads",
            "its last prompt": f"{session}/prompt?event_id={last}",
            "its diff": f"{session}/diff?patch=true",
            "its tree": f"{session}/tree",
        }
    )
    with bench.case("all its events, in pages"):
        bench.every_page(f"{session}/events")
    resumed = {"Last-Event-ID": first}
    with (
        bench.case("a stream from its start"),
        bench.product.http.stream("GET", f"/v1/{session}/stream", headers=resumed) as stream,
    ):
        assert any(line == f"id: {last}" for line in stream.iter_lines())


def log(bench: Bench, megabytes: int) -> None:
    agent = bench.agent(harness={"context": {"strategy": "recent", "window_tokens": 150_000}})
    session, export = bench.session(agent), bench.root / "export.jsonl"
    # A step adds 200 KB.
    steps = (
        Reply(calls=[Call("read", {"file_path": "f", "view_range": [step + n, step + n + 200]}) for n in range(1, 11)])
        for step in range(5 * megabytes)
    )
    with bench.case("making it"):
        bench.turn(session, bash("seq -f %092.0f 1000 > f"), *steps)
    read_routes(bench, session)
    with bench.case("retrieve_context, finding nothing"):
        bench.turn(session, call("retrieve_context", pattern="qu[i]nce"))
    with bench.case("export"):
        bench.download(f"{session}/export", export)
    with bench.case("import"), export.open("rb") as file:
        query = {"agent_id": agent, "environment_id": bench.environment}
        copies = [bench.post("sessions/import", content=file, params=query)]
    with bench.case("four forks at once"):
        copies += bench.together(lambda _: bench.post(f"{session}/fork"), 4)
    with bench.case("a fork's first turn"):
        bench.turn(f"sessions/{copies[-1]['id']}", bash("ls"))
    with bench.case("deleting five copies"):
        bench.together(lambda n: bench.delete(f"sessions/{copies[n]['id']}"), len(copies))
    with bench.case("rewinding a turn"):
        asked = bench.get(f"{session}/events", types="user.message", order="desc", limit=1)["data"][0]
        bench.post(f"{session}/rewind", {"event_id": asked["id"]})
    with bench.case("the turn after that"):
        bench.turn(session, bash("ls"))
    with bench.case("compact"):
        bench.post(f"{session}/compact")
        bench.turn(session)
    bench.commands("sessions show ID", "backup DIR", ID=session.removeprefix("sessions/"), DIR=bench.root / "backup")


def events(bench: Bench, count: int) -> None:
    (settings := bench.root / "settings.json").write_text(json.dumps({"harness": SHORT_MEMORY}))
    # A step logs about 50.
    steps = (
        Reply(calls=[Call("read", {"file_path": "f", "view_range": [step + n, step + n]}) for n in range(1, 16)])
        for step in range(count // 50)
    )
    with bench.case("run"):
        bench.run(bash("seq 3000 > f"), *steps, flags=["--config", settings])
    with bench.case("run --continue"):
        bench.run(bash("echo more >> f"), flags=["--continue"])
    session = bench.last_run()
    read_routes(bench, f"sessions/{session}")
    lines = ["show ID", "show ID --json", "turns ID", "diff ID", "export ID --format atif", "export ID --files"]
    bench.commands(*(f"sessions {line}" for line in lines), ID=session)
    export = (bench.root / "output").rename(bench.root / "export.jsonl")
    bench.commands("undo", "undo --redo")
    bench.commands("sessions import FILE --dir DIR", FILE=export, DIR=bench.root / "imported")
    bench.commands("sessions fork ID --dir DIR", "sessions delete ID", ID=session, DIR=bench.root / "fork")


def turns(bench: Bench, count: int) -> None:
    session = bench.session(bench.agent(harness=SHORT_MEMORY))
    with bench.case("taking them"):
        for n in range(count):
            bench.turn(session, bash(f"echo {n} > {n}.txt"))
    bench.commands("sessions turns ID", "sessions diff ID", ID=session.removeprefix("sessions/"))
    with bench.case("fork"):
        bench.post(f"{session}/fork")


def threads(bench: Bench, count: int) -> None:
    session = bench.session(bench.agent(multiagent={"type": "multiagent_20261001"}))
    program = f"return (await pipeline([...Array({count}).keys()], (n) => agent(`Job ${{n}}`))).length"
    with bench.case("a workflow that starts them"):
        bench.turn(session, call("run_workflow", script=program), say("started"))
    with bench.case("all of them, in pages of 100"):
        found = bench.every_page(f"{session}/threads", limit=100)
    assert len(found) > count
    last = f"{session}/threads/{found[-1]['id']}"
    bench.reads({"the last": last, "its events": f"{last}/events"})
    with bench.case("a turn of 20 steps after that"):
        bench.turn(session, *(bash(f"echo {n}") for n in range(20)))
    with bench.case("fork"):
        bench.post(f"{session}/fork")
    bench.commands("sessions show ID", "sessions export ID --format atif", ID=session.removeprefix("sessions/"))


SCENES = [
    Scene(log, 100, "MB in a served session's log"),
    Scene(events, 100_000, "events in a session of `run`"),
    Scene(turns, 300, "turns that change files"),
    Scene(threads, 1_000, "threads"),
]
