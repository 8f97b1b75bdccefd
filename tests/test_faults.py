"""The server runs out of descriptors, or a sandbox, a hand or a client misbehaves. Others must not notice."""

import json
import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

from rig import QUICK, WEATHER, Call, Product, Reply, bash, in_turn, wait_for
from rig.services import Host, authority

MESSAGE, DATA = 0, 1


def frame(payload, kind=MESSAGE, length=None):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return struct.pack(">BII", kind, 0, len(payload) if length is None else length) + payload


def limit_descriptors(product, spare):
    """The limit is on their numbers, and those in use may have gaps."""
    used = {int(name) for name in os.listdir(f"/proc/{product.process.pid}/fd")}
    free = [number for number in range(len(used) + spare + 1) if number not in used]
    soft, hard = product.process.rlimit(psutil.RLIMIT_NOFILE)
    product.process.rlimit(psutil.RLIMIT_NOFILE, (free[spare], hard))

    def lift():
        # A sandbox that started meanwhile has inherited it.
        for process in (product.process, *product.sandboxes()):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))

    return lift


def test_a_flood_of_connections_only_delays_other_clients(product, model):
    session = product.session()
    session.run(model, "N=7")
    limit_descriptors(product, spare=20)
    with ExitStack() as flood:
        for _ in range(60):
            flood.enter_context(socket.create_connection(("127.0.0.1", product.port)))
        wait_for(lambda: "Too many open files" in (product.root / "server.log").read_text(), "a complaint")
        assert session.retrieve().status == "idle"
    assert product.http.get("/healthz", headers={"connection": "close"}).status_code == 200
    assert session.run(model, "echo $N").strip() == "7"


def starve_each_step(product, model, reply, environment):
    """Yields sessions that made this call with ever more descriptors to spare, until one had enough."""
    agent = product.agent(QUICK)
    # This opens the connections to the database, so that the test's own requests need no more descriptors.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: product.http.get("/v1/agents"), range(64)))
    for spare in range(40):
        session = product.session(agent, environment)
        model.script = in_turn(reply)
        lift = limit_descriptors(product, spare)
        session.turn()
        lift()
        results = session.events("agent.tool_result")
        yield session
        if results and not results[0].is_error:
            assert spare > 0
            return
    raise AssertionError(f"the call never worked: {session.results()}")


def test_a_sandbox_that_cannot_start_for_want_of_descriptors_starts_later(product, model):
    with ExitStack() as crowd:
        # A sandbox inherits the limit, which must be high enough for its shell.
        for _ in range(300):
            crowd.enter_context(socket.create_connection(("127.0.0.1", product.port)))
        *starved, last = starve_each_step(product, model, bash("echo started"), product.environment())
    assert last.results() == ["started\n"]
    assert any("Too many open files" in result for session in starved for result in session.results())
    for session in starved:
        assert session.run(model, "echo well").strip() == "well"


def test_a_want_of_descriptors_does_not_spoil_tls_for_good(model, tmp_path):
    trusted, tls = authority(tmp_path)
    with closing(Product(model, tmp_path, env={"SSL_CERT_FILE": str(trusted)})) as product, Host(tls=tls) as site:
        fetch = Reply(calls=[Call("web_fetch", {"url": site.url})])
        *_, last = starve_each_step(product, model, fetch, product.environment([site.address]))
        assert "hello from the host" in last.results()[0]


def test_streams_that_nobody_reads_hold_little_of_a_long_log(product, model):
    readers, log_bytes = 20, 12_000_000
    session = product.session()
    for _ in range(log_bytes // 200_000):
        product.api.sessions.update(session.id, agent={"tools": [WEATHER | {"input_schema": wide_schema()}]})
    first = wait_for(session.events, "the first event")[0]
    before = product.process.memory_info().rss
    with ExitStack() as stack:
        for _ in range(readers):
            reader = stack.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            reader.connect(("127.0.0.1", product.port))
            headers = f"host: test\r\nx-api-key: {product.key}\r\nlast-event-id: {first.id}"
            reader.sendall(f"GET /v1/sessions/{session.id}/events/stream HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: product.process.cpu_percent(0.3) == 0, "the server to write all that it can")
        assert product.process.memory_info().rss - before < readers * log_bytes / 4


def wide_schema():
    return {"type": "object", "description": os.urandom(100_000).hex()}


@pytest.fixture
def tight(model, tmp_path):
    with closing(Product(model, tmp_path, "--sandbox-memory", "64", "--sandbox-processes", "32")) as product:
        yield product


def test_a_fork_bomb_is_stopped_and_spares_its_neighbour(tight, model):
    bomber, neighbour = tight.session(), tight.session()
    neighbour.run(model, "N=7")
    # It stops at 255 processes by itself, so it is harmless even if the limit fails.
    bomb = "bomb() { (( $1 )) && { bomb $(($1 - 1)) & bomb $(($1 - 1)) & }; exec sleep 600; }; bomb 7 & wait"
    model.script = in_turn(bash(bomb, timeout_ms=1500))
    bomber.turn()
    assert "fork" in bomber.results()[0] or "limit of 32 processes" in bomber.results()[0]
    assert len(tight.sandboxes()) < 32 + 10
    assert neighbour.run(model, "echo $N").strip() == "7"
    model.script = in_turn(Reply(calls=[Call("bash", {"restart": True})]), bash("echo well"))
    bomber.turn()
    assert bomber.results()[-1].strip() == "well"
    tight.api.sessions.delete(bomber.id)
    tight.api.sessions.delete(neighbour.id)
    wait_for(lambda: not tight.sandboxes(), "every process to end")


def test_a_memory_hog_is_killed_and_the_turn_goes_on(tight, model):
    hog = "python3 -c 'import time; hog = b\"x\" * (256 << 20); time.sleep(600)'"
    model.script = in_turn(bash(f"N=7; {hog}"), bash("echo $N"))
    session = tight.session()
    assert session.turn().type == "end_turn"
    assert "memory" in session.results()[0]
    assert session.results()[1].strip() == "7"


GARBAGE = {
    "noise": bytes(range(255, 0, -1)),
    "oversized": frame(b"", length=2**32 - 1),
    "not json": frame(b"\xff{"),
    "deep": frame(b"[" * 1_000_000),
    "out of place": frame("Fenced"),
    "our stream": frame({"Connected": 3}),
    "oversized piece": frame(b"", DATA, length=1 << 20),
}


@pytest.mark.parametrize("garbage", GARBAGE.values(), ids=GARBAGE)
def test_a_hand_that_sends_garbage_costs_one_call_and_is_replaced(product, model, garbage):
    def impersonate(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as brain, suppress(ConnectionError):
                    brain.sendall(frame({"Welcome": {"id": 7}}))
                    while heard := brain.recv(1 << 16):
                        if b'"Call"' in heard:
                            brain.sendall(garbage)

    session = product.session()
    directory = product.data / "sandboxes" / session.id
    directory.mkdir(parents=True)
    with ThreadPoolExecutor(1) as pool, socket.socket(socket.AF_UNIX) as listener:
        # A socket's path must be short.
        handle = os.open(directory, os.O_PATH)
        listener.bind(f"/proc/self/fd/{handle}/hand.sock")
        os.close(handle)
        listener.listen()
        pool.submit(impersonate, listener)
        try:
            model.script = in_turn(bash("echo first"), bash("echo second"))
            assert session.turn().type == "end_turn"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
    assert "the sandbox was lost" in session.results()[0]
    assert session.results()[1].strip() == "second"
    assert "broke the protocol" in (product.root / "server.log").read_text()


def test_a_hung_hand_of_an_earlier_server_is_killed_with_its_session(product, model):
    session = product.session()
    session.run(model, "sleep 600 &")
    if "reinsman-hand_" not in Path(f"/proc/{product.sandboxes()[0].pid}/cgroup").read_text():
        pytest.skip("without cgroups, only the server that started a hand can kill it")
    product.restart()
    session.run(model, "true")
    for process in product.sandboxes():
        process.send_signal(signal.SIGSTOP)
    product.api.sessions.delete(session.id)
    wait_for(lambda: all(it.status() == "zombie" for it in product.sandboxes()), "every process to end")
