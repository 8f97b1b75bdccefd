"""Listing and streaming events, and the raw log."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import Any

import pytest

from rig import INTERRUPT, bash, in_turn, message, say, steps, text_of, until_idle, wait_for


def test_the_list_is_filtered_and_paged_in_either_order(product):
    session = product.session()
    session.turn()
    session.turn()
    whole, listed = session.events(), product.api.sessions.events.list
    assert list(listed(session.id, limit=4)) == whole
    assert list(listed(session.id, limit=4, order="desc")) == whole[::-1]
    kinds = ["user.message", "agent.message"]
    assert list(listed(session.id, limit=1, types=kinds)) == [e for e in whole if e.type in kinds]
    middle = whole[8].processed_at
    assert list(listed(session.id, created_at_lte=middle)) + list(listed(session.id, created_at_gt=middle)) == whole


@pytest.mark.parametrize(
    ("order", "limit"), [("asc", 3), ("asc", 4), ("asc", 6), ("desc", 2), ("desc", 5), ("desc", 6)]
)
def test_paging_neither_skips_nor_repeats_inputs_that_leave_the_queue(product, model, order, limit):
    model.script = in_turn(say("never", delay=60))
    session = product.session()
    session.tell()
    wait_for(lambda: model.turns and len(session.events()) == 4, "the request")
    session.send(*(message(str(n)) for n in range(5)))
    before = session.events()
    assert [(text_of(e), e.processed_at) for e in before[4:]] == [(str(n), None) for n in range(5)]

    page = product.api.sessions.events.list(session.id, order=order, limit=limit)
    session.send(INTERRUPT)
    wait_for(lambda: session.events("agent.message") and session.retrieve().status == "idle", "the queue to drain")
    expected = session.events() if order == "asc" else before
    assert sorted(e.id for e in page) == sorted(e.id for e in expected)


def test_a_stream_gives_what_the_list_does_and_stays_open(product, model):
    model.script = steps(bash("echo one"))
    session = product.session()
    with product.api.sessions.events.stream(session.id) as stream:
        session.tell()
        streamed = until_idle(stream)
        session.tell()
        streamed += until_idle(stream)
    assert streamed == session.events()


def test_a_stream_opened_just_after_a_send_misses_nothing_and_later_ones_repeat_nothing(product, model):
    session, events = product.session(initial_events=[message()]), product.api.sessions.events
    streamed: list[Any] = []
    for _ in range(2):
        wait_for(lambda: len(model.turns) > sum(e.type == "agent.message" for e in streamed), "the request")
        with events.stream(session.id) as stream:
            streamed.extend(until_idle(stream))
        events.send(session.id, events=[message()])
    wait_for(lambda: session.kinds().count("session.status_idle") == 3, "the third turn")
    assert streamed == session.events()[: len(streamed)]
    with events.stream(session.id) as stream:
        session.tell("fourth")
        assert [text_of(e) for e in until_idle(stream) if e.type == "user.message"] == ["fourth"]


def test_those_who_watch_a_session_take_nothing_from_the_senders_stream(product):
    session, events = product.session(), product.api.sessions.events
    with events.stream(session.id) as watched:
        events.send(session.id, events=[message()])
        turn = []
        while not turn or turn[-1].type != "session.status_idle":
            turn.append(next(watched))
        for route in ("", "/events", "/log"):
            product.http.get(f"/v1/sessions/{session.id}{route}").raise_for_status()
        with events.stream(session.id) as own:
            assert until_idle(own) == turn


def test_a_stream_opened_before_a_send_has_no_turn_that_nobody_read(product):
    session, events = product.session(), product.api.sessions.events
    session.tell("first")
    wait_for(lambda: "session.status_idle" in session.kinds(), "the first turn")
    with events.stream(session.id) as stream:
        session.tell("second")
        assert [text_of(e) for e in until_idle(stream) if e.type == "user.message"] == ["second"]


def test_a_stream_opened_in_the_middle_of_a_turn_has_all_of_that_turn(product, model):
    session = product.session()
    session.turn("first")
    known = len(session.events())
    model.script = lambda _: say("late", delay=3)
    session.tell("second")
    time.sleep(2.5)
    with product.api.sessions.events.stream(session.id) as stream:
        assert until_idle(stream) == session.events()[known:]


@pytest.mark.parametrize("streams_first", [True, False])
def test_a_stream_after_an_interrupt_has_the_next_turn(product, model, streams_first):
    session, events = product.session(), product.api.sessions.events
    for number in range(3):
        model.script = in_turn(bash(f"sleep 81{number}"), say("next answer"))
        session.tell()
        wait_for(lambda number=number: product.runs(f"sleep 81{number}"), "the command")
        events.send(session.id, events=[INTERRUPT] if streams_first else [INTERRUPT, message("next")])
        with events.stream(session.id) as stream:
            if streams_first:
                events.send(session.id, events=[message("next")])
            assert [text_of(e) for e in until_idle(stream) if e.type == "agent.message"] == ["next answer"]


def test_a_quick_turn_reaches_a_late_stream_whatever_else_happens(product):
    session, events = product.session(), product.api.sessions.events
    earlier = ExitStack()
    for text in ("first", "second", "third"):
        session.turn(text)
        earlier.close()
        stream = earlier.enter_context(events.stream(session.id))
        product.api.sessions.update(session.id, title=text)
        assert next(text_of(event) for event in stream if event.type == "user.message") == text
        next(event for event in stream if event.type == "session.status_idle")
    earlier.close()


def test_deltas_add_up_to_the_event_and_go_only_to_those_who_ask(product, model):
    model.script = steps(say("a longer answer", thinking="hm", delay=0.1))
    session, stream = product.session(), product.api.sessions.events.stream
    with stream(session.id, event_deltas=["agent.message", "agent.thinking"]) as eager, stream(session.id) as plain:
        session.tell()
        previewed, streamed = until_idle(eager), until_idle(plain)
    assert streamed == session.events()
    started = [(e.event.type, e.event.id) for e in previewed if e.type == "event_start"]
    assert started == [(e.type, e.id) for e in streamed if e.type.startswith("agent.")]
    assert "".join(e.delta.content.text for e in previewed if e.type == "event_delta") == "a longer answer"


def test_a_stream_resumes_after_a_restart(product):
    session = product.session()
    session.turn("line\u2028end")
    product.restart()
    history = session.events()
    path = f"/v1/sessions/{session.id}/events/stream"
    with product.http.stream("GET", path, headers={"last-event-id": history[1].id}) as stream:
        lines = list(islice(filter(None, stream.iter_lines()), 1 + 3 * len(history[2:])))
    assert lines[0] == ": connected"
    assert set(lines[1::3]) == {"event: message"}
    assert [json.loads(line.removeprefix("data: "))["id"] for line in lines[2::3]] == [e.id for e in history[2:]]
    assert lines[3::3] == [f"id: {e.id}" for e in history[2:]]
    stranger = product.http.get(
        f"/v1/sessions/{product.session().id}/events/stream", headers={"last-event-id": history[1].id}
    )
    assert stranger.status_code == 400


def test_a_reader_that_never_reads_holds_up_neither_the_session_nor_shutdown(product, model):
    model.script = lambda r: say("x" * 400_000)
    session = product.session()
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        reader.connect(("127.0.0.1", product.port))
        path = f"/v1/sessions/{session.id}/events/stream"
        reader.sendall(f"GET {path} HTTP/1.1\r\nhost: test\r\nx-api-key: {product.key}\r\n\r\n".encode())
        assert reader.recv(12) == b"HTTP/1.1 200"
        product.api.sessions.events.send(session.id, events=[message("y" * 6_000_000)])
        wait_for(lambda: session.retrieve().status == "idle", "the turn")
        assert product.api.sessions.update(session.id, title="still served").title == "still served"
        product.process.terminate()
        assert product.process.wait(10) == 0


def test_messages_from_many_clients_all_reach_the_model_once(product, model):
    session = product.session()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: product.api.sessions.events.send(session.id, events=[message(f"<{n}>")]), range(40)))
    wait_for(lambda: session.retrieve().status == "idle", "the queue to drain")
    assert [model.turns[-1].text.count(f"<{n}>") for n in range(40)] == [1] * 40


def test_the_log_holds_private_events_too_and_is_read_by_position(product):
    session = product.session()
    session.turn()

    def log(**params):
        return product.http.get(f"/v1/sessions/{session.id}/log", params=params).json()

    whole = log()["data"]
    assert [e["position"] for e in whole] == list(range(len(whole)))
    assert whole[0]["type"] == "session.created"
    assert {e.id for e in session.events()} < {e["id"] for e in whole}
    assert log(**{"from": 1, "to": 3}) == {"data": whole[1:3], "next_from": None}
    assert log(**{"from": 2**64 - 1})["data"] == []


def test_a_page_of_the_log_is_bounded(product):
    session = product.session()
    product.api.sessions.events.send(session.id, events=[message("x" * 9_000_000)])
    wait_for(lambda: session.retrieve().status == "idle", "the turn")
    page = product.http.get(f"/v1/sessions/{session.id}/log").json()
    assert (page["data"][-1]["type"], page["next_from"]) == ("user.message", len(page["data"]))


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_a_page_of_large_events_ends_early_and_the_next_has_the_rest(product, order):
    session = product.session(product.agent({"context": {"strategy": "off"}}))
    product.api.sessions.events.send(session.id, events=[message("x" * (3 << 20))] * 5)
    session.idle(60)
    pages = list(product.api.sessions.events.list(session.id, order=order, types=["user.message"]).iter_pages())
    assert [len(page.data) for page in pages] == [3, 2]
    assert len({event.id for page in pages for event in page.data}) == 5


def test_a_long_list_is_one_page_in_the_order_of_the_log(product):
    session, listed = product.session(), product.api.sessions.events.list
    session.send(*(message(str(n)) for n in range(200)))
    session.idle()
    page = listed(session.id)
    assert [text_of(e) for e in page.data if e.type == "user.message"] == [str(n) for n in range(200)]
    assert page.next_page is None
    assert listed(session.id, order="desc").data == page.data[::-1]
    assert list(listed(session.id, limit=64)) == list(listed(session.id, limit=128)) == page.data
