"""Deployments, their schedules and their runs."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import anthropic
import pytest

from rig import Product, Session, bash, budget, message, say, steps, text_of, wait_for
from rig.cluster import Postgres
from rig.services import Host, git_host
from rig.webhooks import Receiver
from test_damage import restart_with
from test_teams import team


def deploy(product, **fields):
    usual = {"agent": product.agent().id, "environment_id": product.environment().id, "initial_events": [message()]}
    return product.api.deployments.create(**{"name": "nightly", **usual, **fields})


def cron(expression, timezone="UTC"):
    return {"type": "cron", "expression": expression, "timezone": timezone}


def runs(product, deployment, **filters):
    return list(product.api.deployment_runs.list(deployment_id=deployment.id, **filters))


def test_a_run_makes_a_session_from_the_pinned_agent_and_all_else(product, model):
    file, agent = product.api.files.upload(file=("a", b"the input")), product.agent(system="first")
    rule = {"type": "system.message", "content": [{"type": "text", "text": "Be brief."}]}
    resources = [{"type": "file", "file_id": file.id, "mount_path": "/in"}]
    deployment = deploy(
        product, agent=agent.id, initial_events=[message(), rule], resources=resources, budget=budget(500)
    )
    product.api.agents.update(agent.id, system="second")
    model.script = steps(bash("cat /mnt/session/uploads/in"), say("read"))

    run = product.api.deployments.run(deployment.id)
    session = Session(product.api, run.session_id)
    assert (session.idle().type, session.results()) == ("end_turn", ["the input"])
    made = session.retrieve()
    assert (made.deployment_id, made.agent.system, made.budget) == (deployment.id, "first", deployment.budget)
    assert "system.message" in session.kinds()
    assert (run.trigger_context.type, runs(product, deployment)) == ("manual", [run])
    assert product.api.deployment_runs.retrieve(run.id) == run
    assert product.api.deployments.update(deployment.id, agent=agent.id).agent.version == 2


def test_runs_and_their_sessions_are_listed_and_filtered(shared):
    deployment, other, api = deploy(shared), deploy(shared), shared.api
    made = [api.deployments.run(deployment.id).session_id for _ in range(3)]
    api.deployments.run(other.id)
    api.environments.archive(deployment.environment_id)
    failed = api.deployments.run(deployment.id)

    assert (failed.session_id, failed.error.type) == (None, "environment_archived_error")
    assert runs(shared, deployment, has_error=True) == [failed]
    assert [run.session_id for run in runs(shared, deployment, has_error=False, limit=1)] == made[::-1]
    assert runs(shared, deployment, trigger_type="schedule") == []
    assert [session.id for session in api.sessions.list(deployment_id=deployment.id, limit=2)] == made[::-1]
    assert api.deployments.update(deployment.id, name="renamed").status == "active"


def test_a_schedule_can_be_tried_before_it_is_saved(shared):
    def preview(expression):
        return shared.http.get("/v1/deployments/schedule", params={"expression": expression, "timezone": "UTC"}).json()

    made = deploy(shared, schedule=cron("0 0 29 2 *"))
    assert preview("0 0 29 2 *") == shared.http.get(f"/v1/deployments/{made.id}").json()["schedule"]
    assert preview("0 0 30 2 *")["error"]["message"] == "expression: names a time that never comes"


def test_a_deployment_is_changed_paused_and_archived_with_its_agent(shared):
    deployments, made = shared.api.deployments, deploy(shared, schedule=cron("0 0 29 2 *"), metadata={"a": "1"})
    assert deployments.update(made.id, name=made.name) == deployments.retrieve(made.id) == made
    assert deployments.update(made.id, description="new", metadata={"a": None}).metadata == {}
    assert deployments.pause(made.id).paused_reason.type == "manual"
    assert [it.id for it in deployments.list(agent_id=made.agent.id, status="paused")] == [made.id]
    assert deployments.run(made.id).session_id
    assert deployments.unpause(made.id).status == "active"
    shared.api.agents.archive(made.agent.id)
    archived = deployments.retrieve(made.id)
    assert (bool(archived.archived_at), archived.schedule.upcoming_runs_at) == (True, [])
    assert list(deployments.list(agent_id=made.agent.id)) == []
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        deployments.run(made.id)


def test_a_repositorys_token_is_kept_sealed_for_each_run(product, model, tmp_path_factory):
    with Host(git_host(tmp_path_factory.mktemp("git"), "git-token-61f0")) as host:
        resource = {
            "type": "github_repository",
            "url": f"{host.url}/team/repo",
            "authorization_token": "git-token-61f0",
        }
        deployment = deploy(product, environment_id=product.environment([host.address]).id, resources=[resource])
        product.api.deployments.update(deployment.id, budget=budget(500))
        model.script = steps(bash("cat repo/README.md"))
        session = Session(product.api, product.api.deployments.run(deployment.id).session_id)
        session.idle()
    assert session.results() == ["first commit\n"]
    assert product.holders("git-token-61f0") == []


def matching_times(zone, is_match):
    """The next five quarters of an hour at which the zone's clock matches, found by trying each."""
    at, found = datetime.now(UTC).replace(second=0, microsecond=0), []
    at -= timedelta(minutes=at.minute % 15)
    while len(found) < 5:
        at += timedelta(minutes=15)
        found += [at] if is_match(at.astimezone(ZoneInfo(zone))) else []
    return found


@pytest.mark.parametrize(
    ("expression", "zone", "is_match"),
    [
        ("45 9 * * MON-FRI", "Asia/Kathmandu", lambda t: (t.hour, t.minute) == (9, 45) and t.weekday() < 5),
        ("0 0 13 2 7", "UTC", lambda t: (t.month, t.hour, t.minute) == (2, 0, 0) and (t.day == 13 or t.weekday() == 6)),
        ("0 0 */2 * 1", "UTC", lambda t: (t.day % 2, t.weekday(), t.hour, t.minute) == (1, 0, 0, 0)),
        ("0 0 13 * */3", "UTC", lambda t: (t.day, t.hour, t.minute) == (13, 0, 0) and t.weekday() in (6, 2, 5)),
        ("15/30 5 * * *", "UTC", lambda t: t.hour == 5 and t.minute in (15, 45)),
        ("0 9 * * FRI-MON", "UTC", lambda t: (t.hour, t.minute) == (9, 0) and t.weekday() in (4, 5, 6, 0)),
        ("0 9 * * 7-2", "UTC", lambda t: (t.hour, t.minute) == (9, 0) and t.weekday() in (6, 0, 1)),
        (
            "0 22-3/2 1 nov-feb *",
            "UTC",
            lambda t: t.hour in (22, 0, 2) and (t.day, t.minute) == (1, 0) and t.month in (11, 12, 1, 2),
        ),
        # The clock skips this time on one of the days, and shows the next one twice.
        ("30 2 * 3 0", "America/New_York", lambda t: (t.month, t.weekday(), t.hour, t.minute) == (3, 6, 2, 30)),
        ("30 1 * 11 0", "America/New_York", lambda t: (t.month, t.weekday(), t.hour, t.minute) == (11, 6, 1, 30)),
    ],
)
def test_a_schedule_follows_the_wall_clock_of_its_zone(shared, expression, zone, is_match):
    assert deploy(shared, schedule=cron(expression, zone)).schedule.upcoming_runs_at == matching_times(zone, is_match)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"schedule": cron("* * * * * *")}, "schedule.expression: must have five fields"),
        ({"schedule": cron("@daily")}, "schedule.expression"),
        ({"schedule": cron("0 0 L * *")}, "cannot have `L`"),
        ({"schedule": cron("61 * * * *")}, "schedule.expression"),
        ({"schedule": cron("*/0 * * * *")}, "schedule.expression"),
        ({"schedule": cron("0 0 30 2 *")}, "never comes"),
        ({"schedule": cron("* * * * *", "Mars/Olympus")}, "schedule.timezone"),
        ({"initial_events": []}, "initial_events"),
        ({"initial_events": [{"type": "user.interrupt"}]}, "initial_events[0].type"),
        ({"resources": [{"type": "disk"}]}, "resources[0].type"),
        ({"async_tools": {"type": "enabled"}}, "async_tools.type"),
    ],
)
def test_what_could_never_run_is_refused(shared, fields, complaint):
    with pytest.raises(anthropic.BadRequestError) as refused:
        deploy(shared, **fields)
    assert complaint in refused.value.body["error"]["message"]


@pytest.mark.timeout(180)
def test_each_time_on_a_schedule_runs_once_among_several_nodes(model, tmp_path):
    with closing(Postgres("fsync=off")) as postgres, Host() as host:
        env = {"REINSMAN_DATABASE_URL": postgres.new_database(), "REINSMAN_BLOB_URL": f"file://{tmp_path}/blobs"}
        with (
            closing(Product(model, tmp_path / "first", env=env)) as first,
            closing(Product(model, tmp_path / "second", env=env)),
            closing(Product(model, tmp_path / "third", env=env)),
        ):
            red = team(first, "red", "--private-networks", "127.0.0.0/8")
            receiver = Receiver(red, host, "deployment_run.succeeded", "deployment_run.failed", "deployment.paused")
            broken, paused, *healthy = (deploy(red) for _ in range(10))
            soon = datetime.now(UTC) + timedelta(seconds=64)
            due = soon.replace(second=0, microsecond=0)
            for deployment in (broken, paused, *healthy):
                red.api.deployments.update(deployment.id, schedule=cron(f"{due.minute} * * * *"))
            red.api.environments.delete(broken.environment_id)
            red.api.deployments.pause(paused.id)

            wait_for(lambda: len(host.hits) >= 11, "the runs", seconds=90)
            for deployment in healthy:
                [run] = runs(red, deployment)
                assert (run.trigger_context.scheduled_at, Session(red.api, run.session_id).idle().type) == (
                    due,
                    "end_turn",
                )
                assert red.api.deployments.retrieve(deployment.id).schedule.last_run_at == run.created_at
            assert (len(list(red.api.sessions.list())), list(first.api.sessions.list()), runs(red, paused)) == (
                8,
                [],
                [],
            )
            assert red.api.deployments.retrieve(broken.id).paused_reason.error.type == "environment_not_found_error"
            told = sorted(event.data.type for event in receiver.events(11))
            assert told == ["deployment.paused"] * 2 + ["deployment_run.failed"] + ["deployment_run.succeeded"] * 8


def test_a_time_that_passed_while_no_server_was_up_is_a_run_that_failed(product):
    deployment = deploy(product, schedule=cron("0 0 29 2 *"))
    with Host() as host:
        receiver = Receiver(product, host, "deployment_run.failed")
        restart_with(
            product, f"UPDATE records SET key = '2020-02-29T00:00:00.000000Z ' || id WHERE id = '{deployment.id}'"
        )
        receiver.events(1)
    [run] = runs(product, deployment)
    assert (run.trigger_context.scheduled_at.year, run.session_id) == (2020, None)
    assert "no server was up" in run.error.message
    assert product.api.deployments.retrieve(deployment.id).status == "active"


def test_a_change_reaches_the_next_run(product):
    waits, api = {"type": "disabled"}, product.api
    first, second = (api.vaults.create(display_name="vault").id for _ in range(2))
    deployment = deploy(product, description="At night", vault_ids=[first], async_tools=waits)
    assert (deployment.description, deployment.vault_ids, deployment.schedule) == ("At night", [first], None)
    environment, store = product.environment().id, api.memory_stores.create(name="notes").id
    changed = api.deployments.update(
        deployment.id,
        environment_id=environment,
        initial_events=[message("changed")],
        resources=[{"type": "memory_store", "memory_store_id": store}],
        schedule=cron("0 0 29 2 *"),
        vault_ids=[second],
        async_tools=waits,
    )
    assert {(time.month, time.day) for time in changed.schedule.upcoming_runs_at} == {(2, 29)}
    run = api.deployments.run(deployment.id)
    session = Session(api, run.session_id)
    session.idle()
    made = session.retrieve()
    assert (made.environment_id, made.vault_ids, made.resources[0].memory_store_id) == (environment, [second], store)
    assert [text_of(event) for event in session.events("user.message")] == ["changed"]
    assert runs(product, deployment, trigger_type="manual") == [run]
    assert runs(product, deployment, trigger_type="schedule") == []


def test_an_archived_deployment_has_no_more_runs_and_is_listed_on_request(product):
    deployments = product.api.deployments
    archived = deployments.archive(deploy(product, schedule=cron("0 0 29 2 *")).id)
    assert archived.schedule.upcoming_runs_at == []
    assert (list(deployments.list()), list(deployments.list(include_archived=True))) == ([], [archived])
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        deployments.run(archived.id)
