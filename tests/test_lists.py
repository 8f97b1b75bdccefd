"""What holds for every list of the SDK: pages, and filters by time."""

import operator
from contextlib import closing

import anthropic
import pytest

from rig import Call, Model, Product, Reply, say, sdk, wait_for
from rig.product import MODEL
from rig.services import Host
from rig.world import World

LISTS = {
    path: sdk.parameters(method)
    for path, method in sdk.methods(anthropic.Anthropic(api_key="unused")).items()
    if path.endswith(".list")
}
BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def delegate(request):
    is_first = "subagent" in request.tools and not request.step
    return Reply(calls=[Call("subagent", {"task": "look"})]) if is_first else say("done")


def populate(product, url):
    """Gives each list at least two items. Returns the world that has the parents."""
    world, other = World(product, url), World(product, url)
    children = ["resource_id", "memory_version_id", "credential_id", "deployment_run_id", "work_id"]
    for _ in range(2):
        assert all(getattr(world, name) for name in children)
        world.forget(*children, "file_id", "memory_id", "deployment_id")
    assert all([world.version, other.skill_id, other.vault_id, other.memory_store_id])
    product.api.agents.update(world.agent_id, name="renamed")
    store = {"type": "memory_store", "memory_store_id": other.memory_store_id}
    inputs = [store, {"type": "sessions", "session_ids": [world.session_id]}]
    for dream in [product.api.dreams.create(model=MODEL, inputs=inputs) for _ in range(2)]:
        # Each adds to other lists until it ends.
        wait_for(lambda dream=dream: product.api.dreams.retrieve(dream.id).ended_at, "the dream", 60)
    return world


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    root = tmp_path_factory.mktemp("lists")
    with closing(Model(delegate)) as model, closing(Product(model, root)) as product, Host() as host:
        world, team = populate(product, host.url), product.session(product.agent({"subagents": {"depth": 1}}))
        team.turn()

        def call(path, **query):
            method = sdk.methods(product.sdk)[path]
            parents = {name: getattr(world, name) for name in sdk.required(method)}
            parents |= {"environment_id": world.self_hosted_id} if ".work." in path else {}
            parents |= {"session_id": team.id} if path.endswith("threads.list") else {}
            return method(**parents, **query)

        yield call


def ids(items):
    return [item.id for item in items]


@pytest.mark.parametrize("path", [path for path, names in LISTS.items() if "page" in names])
def test_a_page_goes_on_where_the_last_ended(listed, path):
    whole, first = ids(listed(path)), listed(path, limit=1)
    assert ids(first.data) + ids(listed(path, limit=1, page=first.next_page).data) == whole[:2]
    assert ids(first) == whole


@pytest.mark.parametrize(
    ("path", "bound"), [(path, it) for path, names in LISTS.items() for it in BOUNDS if f"created_at_{it}" in names]
)
def test_a_list_is_filtered_by_time(listed, path, bound):
    times = {item.id: item.processed_at if "events" in path else item.created_at for item in listed(path)}
    for moment in (min(times.values()), max(times.values())):
        wanted = [id for id, time in times.items() if BOUNDS[bound](time, moment)]
        assert ids(listed(path, **{f"created_at_{bound}": moment})) == wanted


@pytest.mark.parametrize("path", ["models.list", "beta.models.list"])
def test_models_are_paged_by_id_and_filtered_by_lifecycle(listed, path):
    whole = ids(listed(path, limit=1000))
    assert ids(listed(path, after_id=whole[0], limit=2).data) == whole[1:3]
    assert ids(listed(path, before_id=whole[3], limit=2).data) == whole[1:3]
    assert ids(listed(path, lifecycle=["active", "deprecated"], limit=1000)) == whole
    retired = ids(listed(path, lifecycle=["retired"], limit=1000))
    assert "claude-sonnet-4-5" in retired
    assert not set(retired) & set(whole)
