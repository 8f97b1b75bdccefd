"""Sessions as resources: making, listing, changing and ending them."""

import anthropic
import pytest

from rig import WEATHER, Session, bash, budget, in_turn, message, say, steps, wait_for


def test_overrides_change_the_session_and_not_the_agent(product, model):
    agent = product.agent(system="first prompt")
    product.api.agents.update(agent.id, name="renamed")
    overrides = {"type": "agent_with_overrides", "id": agent.id, "version": 1, "system": None, "tools": [WEATHER]}
    made = product.api.sessions.create(agent=overrides, environment_id=product.environment().id, title="one")
    assert (made.status, made.title, made.agent.name, made.agent.system) == ("idle", "one", "agent", None)
    Session(product.api, made.id).turn()
    assert "weather" in model.turns[0].tools
    assert "bash" not in model.turns[0].tools
    assert product.api.agents.retrieve(agent.id).system == "first prompt"


def test_initial_events_start_the_session_or_nothing_is_made(product, model):
    fields = {"agent": product.agent().id, "environment_id": product.environment().id}
    with pytest.raises(anthropic.BadRequestError, match=r"initial_events\[1\]"):
        product.api.sessions.create(**fields, initial_events=[message(), {"type": "user.interrupt"}])
    assert list(product.api.sessions.list()) == []
    made = product.api.sessions.create(**fields, initial_events=[message("alpha"), message("omega")])
    assert (made.status, Session(product.api, made.id).idle().type) == ("running", "end_turn")
    assert 0 < model.turns[-1].text.index("alpha") < model.turns[-1].text.index("omega")


def test_sessions_page_both_ways(product):
    agent, environment = product.agent(), product.environment()
    made = [product.session(agent, environment).id for _ in range(7)]
    for order, expected in (("asc", made), ("desc", made[::-1])):
        pages = list(product.api.sessions.list(limit=3, order=order).iter_pages())
        assert [s.id for page in pages for s in page.data] == expected
        assert pages[0].prev_page is None
        for before, page in zip(pages, pages[1:], strict=False):
            back = product.api.sessions.list(limit=3, order=order, page=page.prev_page)
            assert [s.id for s in back.data] == [s.id for s in before.data]
            assert (back.prev_page, back.next_page) == (before.prev_page, before.next_page)
    with pytest.raises(anthropic.BadRequestError, match="order"):
        product.api.sessions.list(order="asc", page=pages[0].next_page)


def test_sessions_are_filtered(product, model):
    model.script = steps(say("never", delay=60))
    agent = product.agent()
    old = product.session(agent)
    product.api.agents.update(agent.id, name="second")
    running, other, archived = product.session(agent, initial_events=[message()]), product.session(), product.session()
    product.api.sessions.archive(archived.id)

    def listed(**query):
        return [Session(product.api, s.id) for s in product.api.sessions.list(order="asc", **query)]

    assert listed() == [old, running, other]
    assert listed(agent_id=agent.id) == [old, running]
    assert listed(agent_id=agent.id, agent_version=1) == [old]
    assert listed(statuses=["running", "terminated"], include_archived=True) == [running, archived]
    assert listed(created_at_gt=old.retrieve().created_at, created_at_lt=other.retrieve().created_at) == [running]


def test_metadata_that_was_emptied_is_left_out_of_the_update(product):
    session = product.session(metadata={"a": "1"})
    assert product.api.sessions.update(session.id, metadata={"a": None}).metadata == {}
    assert [event.metadata for event in session.events("session.updated")] == [None]


def test_an_update_is_logged_once_and_reaches_the_model(product, model):
    session = product.session(title="old", metadata={"a": "1"})
    for _ in range(2):
        new = product.api.sessions.update(session.id, title="new", metadata={"b": "2"}, agent={"tools": [WEATHER]})
    assert (new.title, new.metadata, new.agent.version) == ("new", {"a": "1", "b": "2"}, 1)
    [event] = session.events()
    assert (event.type, event.title, event.agent.tools[0].name) == ("session.updated", "new", "weather")
    product.restart()
    session.turn()
    assert "weather" in model.turns[0].tools


def test_a_running_session_takes_a_title_and_nothing_graver(product, model):
    model.script = steps(say("never", delay=60))
    session, api = product.session(initial_events=[message()]), product.api.sessions
    assert api.update(session.id, title="busy").status == "running"
    for change in (api.archive, api.delete, lambda id: api.update(id, agent={"tools": []})):
        with pytest.raises(anthropic.BadRequestError, match="running"):
            change(session.id)
    assert session.retrieve().agent.tools


def test_an_archived_session_is_readable_and_final(product):
    session = product.session()
    session.turn()
    before = session.events()
    archived = product.api.sessions.archive(session.id)
    assert archived.status == "terminated"
    assert (session.retrieve(), session.events()) == (archived, before)
    for change in (session.tell, lambda: product.api.sessions.update(session.id, title="late")):
        with pytest.raises(anthropic.BadRequestError, match="terminated"):
            change()


def test_a_stream_that_has_just_opened_is_told_of_a_deletion(product, model):
    model.script = steps()
    for _ in range(20):
        session = product.session()
        session.turn()
        with product.api.sessions.events.stream(session.id) as stream:
            product.api.sessions.delete(session.id)
            assert [event.type for event in stream] == ["session.deleted"]


def test_deleting_a_session_ends_its_streams_sandbox_and_files(product, model):
    model.script = steps(bash("touch left-behind"))
    session = product.session()
    session.turn()
    assert list(product.data.rglob("left-behind"))
    with product.api.sessions.events.stream(session.id) as stream:
        assert product.api.sessions.delete(session.id).type == "session_deleted"
        assert [event.type for event in stream] == ["session.deleted"]
    assert not list(product.data.rglob("left-behind"))
    wait_for(lambda: not product.sandboxes(), "the sandbox to end")
    for call in (session.retrieve, session.events):
        with pytest.raises(anthropic.NotFoundError):
            call()


def test_a_budget_stops_the_work_until_it_is_raised(product, model):
    def dear(frames):
        frames[-2]["usage"]["output_tokens"] = 10_000
        return frames

    call = bash("true")
    call.frames = dear
    model.script = in_turn(call, say("finished"))
    session = product.session(budget=budget(5))
    assert (session.turn().type, len(model.turns)) == ("budget_reached", 1)
    assert int(session.retrieve().usage.list_cost.amount) >= 15
    with pytest.raises(anthropic.BadRequestError, match="budget"):
        session.tell()
    with pytest.raises(anthropic.BadRequestError, match="budget_not_raised"):
        product.api.sessions.update(session.id, budget=budget(10))
    product.api.sessions.update(session.id, budget=budget(500))
    wait_for(lambda: session.events("agent.message"), "the work to go on")
    assert product.api.sessions.update(session.id, budget=None).budget is None
    with pytest.raises(anthropic.BadRequestError, match="budget_create_only"):
        product.api.sessions.update(session.id, budget=budget(500))


def test_a_budget_needs_a_price(product):
    with pytest.raises(anthropic.BadRequestError, match="model_not_budgetable"):
        product.session(product.agent(model="claude-home-made"), budget=budget(100))
