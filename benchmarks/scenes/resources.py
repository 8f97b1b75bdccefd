"""Many or large resources of the API."""

from __future__ import annotations

import glob
import io
import os
import zipfile

from rig import bash, binary, message, wait_for
from rig.services import Host

from .bench import PATIENCE, Bench, Scene


def manual(name: str) -> bytes:
    return f"---\nname: {name}\ndescription: Does the job that is called {name}.\n---\nStep one.\n".encode()


def memories(bench: Bench, count: int) -> None:
    store = bench.post("memory_stores", {"name": "notes"})["id"]
    route, mounted = f"memory_stores/{store}", [{"type": "memory_store", "memory_store_id": store}]
    write = f"cd /mnt/memory/notes; seq -f %0999.0f {count} | split -l 1 -a 5 -d"
    with bench.case("storing those that an agent wrote"):
        bench.turn(bench.session(resources=mounted), bash(write))
    with bench.case("all of them, in pages"):
        found = bench.every_page(f"{route}/memories", limit=100)
    assert len(found) == count
    bench.reads({"versions of a kind that none is": f"{route}/memory_versions?operation=deleted"})
    with bench.case("changing one"):
        bench.post(f"{route}/memories/{found[0]['id']}", {"content": "new"})
    session = bench.session(resources=mounted)
    for turn in ("first", "second"):
        with bench.case(f"a session's {turn} turn, which changes one"):
            bench.turn(session, bash(f"echo {turn} >> /mnt/memory/notes/x00001"))
    with bench.case("a dream"):
        bench.script([bash("ls /mnt/memory | wc -l")])
        inputs = [*mounted, {"type": "sessions", "session_ids": [session.removeprefix("sessions/")]}]
        dream = bench.post("dreams", {"model": "claude-sonnet-4-5", "inputs": inputs})["id"]
        wait_for(lambda: bench.get(f"dreams/{dream}")["ended_at"], "the dream", PATIENCE)
    assert bench.get(f"dreams/{dream}")["status"] == "completed"
    with bench.case("deleting the store"):
        bench.delete(route)


def records(bench: Bench, count: int) -> None:
    agent = bench.agent()
    # One holds 20 credentials at most.
    vaults = [bench.post("vaults", {"display_name": "vault"})["id"] for _ in range(0, count, 20)]

    def credential(n: int) -> None:
        auth = {"type": "static_bearer", "token": os.urandom(16).hex(), "mcp_server_url": f"https://{n}.example.com"}
        bench.post(f"vaults/{vaults[n % len(vaults)]}/credentials", {"auth": auth})

    def deployment(n: int) -> None:
        schedule = {"type": "cron", "expression": "0 0 29 2 *", "timezone": "UTC"}
        template = {"agent": agent, "environment_id": bench.environment, "initial_events": [message()]}
        bench.post("deployments", {"name": str(n), "schedule": schedule, **template})

    makers = {
        "agents": lambda n: bench.agent(name=str(n)),
        "environments": lambda n: bench.post("environments", {"name": str(n)}),
        "skills": lambda n: bench.post("skills", files=[("files[]", ("skill/SKILL.md", manual(f"skill-{n}")))]),
        "deployments": deployment,
    }
    for kind, make in makers.items():
        with bench.case(f"making {kind}"):
            bench.together(make, count)
        with bench.case(f"all {kind}, in pages"):
            assert len(bench.every_page(kind, limit=100)) >= count
    with bench.case("making an agent's versions"):
        for n in range(count):
            bench.post(f"agents/{agent}", {"system": str(n)})
    bench.reads({"its first version": f"agents/{agent}?version=1", "paused deployments": "deployments?status=paused"})
    with bench.case("making credentials"):
        bench.together(credential, count)
    with bench.case("a first turn that has them"):
        bench.turn(bench.session(vault_ids=vaults), bash("ls"))


def files(bench: Bench, count: int) -> None:
    with bench.case("uploading them"):
        made = bench.together(lambda n: bench.post("files", files={"file": (f"{n}.txt", b"text" * 250)}), count)
    with bench.case("making a session that mounts them"):
        session = bench.session(resources=[{"type": "file", "file_id": file["id"]} for file in made])
    with bench.case("its first turn"):
        bench.turn(session, bash("ls"))
    with bench.case("a turn of 20 steps"):
        bench.turn(session, *(bash(f"echo {n}") for n in range(20)))
    with bench.case("storing as many outputs"):
        bench.turn(session, bash(f"cd /mnt/session/outputs; seq {count} | split -l 1 -a 4"))
    with bench.case("a turn that changes no output"):
        bench.turn(session, bash("ls"))
    with bench.case("fork"):
        bench.post(f"{session}/fork")
    with bench.case("deleting the session"):
        bench.delete(session)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("skill/SKILL.md", manual("large"))
        for n in range(count):
            writer.writestr(f"skill/{n}.txt", os.urandom(5_000).hex())
    with bench.case("uploading a skill that has as many"):
        skill = bench.post("skills", files=[("files[]", ("skill.zip", archive.getvalue()))])["id"]
    with bench.case("a first turn with that skill"):
        bench.turn(bench.session(bench.agent(skills=[{"type": "custom", "skill_id": skill}])), bash("ls"))


def blobs(bench: Bench, megabytes: int) -> None:
    (path := bench.root / "large").write_bytes(os.urandom(megabytes * 10**6))
    with bench.case("uploading it"), path.open("rb") as file:
        upload = bench.post("files", files={"file": file})["id"]
    session = bench.session(resources=[{"type": "file", "file_id": upload, "mount_path": "in"}])
    with bench.case("mounting it"):
        bench.turn(session, bash("ls"))
    with bench.case("storing it as an output"):
        bench.turn(session, bash("cp /mnt/session/uploads/in /mnt/session/outputs/out"))
    (output,) = (
        it for it in bench.get("files", scope_id=session.removeprefix("sessions/"))["data"] if it["downloadable"]
    )
    with bench.case("downloading that"):
        bench.download(f"files/{output['id']}/content")
    with bench.case("downloading it from a snapshot"):
        bench.download(f"{session}/tree/content", path="/mnt/session/outputs/out")
    with bench.case("deleting the session"):
        bench.delete(session)
    # The snapshots of a deleted session are kept for an hour.
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    later = {"LD_PRELOAD": library, "FAKETIME": "+2h", "DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    with bench.case("erasing its snapshots"):
        bench.program(binary(), "sessions", "tidy", env=later)


def requests(bench: Bench, count: int) -> None:
    with Host() as host:
        session = bench.session()
        with bench.case("making them"):
            bench.turn(session, bash(f"curl -sf '{host.url}/[1-{count}]' > /dev/null"))
    assert len(host.hits) == count
    with bench.case("their audit trail"):
        bench.every_page(f"{session}/egress")
    with bench.case("fork"):
        bench.post(f"{session}/fork")
    with bench.case("deleting the session"):
        bench.delete(session)


SCENES = [
    Scene(memories, 10_000, "memories"),
    Scene(records, 1_000, "of each kind of resource"),
    Scene(files, 900, "files"),
    Scene(blobs, 200, "MB in one file"),
    Scene(requests, 2_000, "requests from a sandbox"),
]
