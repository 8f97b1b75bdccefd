"""Memory stores: through the API, and mounted in sessions."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from rig import bash, in_turn, say, steps, wait_for


class Store:
    def __init__(self, product, name="notes", **fields):
        self.product, self.api = product, product.api.memory_stores
        self.id = self.api.create(name=name, **fields).id

    def add(self, path, content="text"):
        return self.api.memories.create(self.id, path=path, content=content)

    def change(self, memory, **fields):
        return self.api.memories.update(memory.id, memory_store_id=self.id, **fields)

    def remove(self, memory, **fields):
        return self.api.memories.delete(memory.id, memory_store_id=self.id, **fields)

    def texts(self):
        return {memory.path: memory.content for memory in self.api.memories.list(self.id, view="full")}

    def versions(self, **filters):
        return list(self.api.memory_versions.list(self.id, **filters))

    def resource(self, **fields):
        return {"type": "memory_store", "memory_store_id": self.id, **fields}

    def session(self, **fields):
        return self.product.session(resources=[self.resource(**fields)])


def test_a_store_is_changed_archived_and_deleted(product):
    store = Store(product, description="About us", metadata={"a": "1"})
    memory, changed = store.add("/a"), store.api.update(store.id, name="new", description="", metadata={"a": None})
    assert (changed.name, changed.description, changed.metadata) == ("new", "", {})
    store.add("/b", "a private remark")
    assert list(store.api.list()) == [store.api.retrieve(store.id)] == [changed]
    assert store.api.archive(store.id).archived_at
    for refused in (lambda: store.add("/c"), lambda: store.change(memory, content="new"), store.session):
        with pytest.raises(anthropic.BadRequestError, match="archived"):
            refused()
    store.remove(memory)
    assert store.api.delete(store.id).id == store.id
    with pytest.raises(anthropic.NotFoundError):
        store.versions()


def test_each_change_is_a_version_that_can_be_redacted(shared):
    store = Store(shared)
    first = store.add("/a.md", "один")
    assert (first.content, first.content_sha256) == (None, hashlib.sha256("один".encode()).hexdigest())
    assert store.api.memories.retrieve(first.id, memory_store_id=store.id).content == "один"
    assert store.change(first, content="один") == first
    moved = store.change(first, path="/b.md", view="full")
    assert (moved.id, moved.path, moved.content) == (first.id, "/b.md", "один")
    store.add("/other")
    versions = store.api.memory_versions
    with pytest.raises(anthropic.BadRequestError, match="present text"):
        versions.redact(moved.memory_version_id, memory_store_id=store.id)
    store.remove(first)
    redacted = versions.redact(first.memory_version_id, memory_store_id=store.id)
    assert versions.retrieve(redacted.id, memory_store_id=store.id) == redacted
    assert (redacted.content_sha256, redacted.redacted_by.type) == (None, "api_actor")
    history = [(v.operation, v.path, v.content) for v in store.versions(memory_id=first.id, view="full", limit=2)]
    assert history == [("deleted", "/b.md", None), ("modified", "/b.md", "один"), ("created", None, None)]
    assert len(store.versions(operation="created", api_key_id=redacted.created_by.api_key_id)) == 2


def test_redaction_erases_the_reply_kept_for_a_repeat(shared):
    store, once = Store(shared), {"view": "full", "extra_headers": {"Idempotency-Key": "redacted"}}
    first, again = (store.api.memories.create(store.id, path="/a", content="private", **once) for _ in range(2))
    assert first == again
    store.change(first, content="public")
    store.api.memory_versions.redact(first.memory_version_id, memory_store_id=store.id)
    with pytest.raises(anthropic.ConflictError):
        store.api.memories.create(store.id, path="/a", content="private", **once)


def test_of_many_writers_with_one_precondition_one_wins(shared):
    store = Store(shared)
    memory = store.add("/a")
    unchanged = {"type": "content_sha256", "content_sha256": memory.content_sha256}
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(store.change, memory, content=str(n), precondition=unchanged) for n in range(8)]
    assert sum("memory_precondition_failed_error" in str(attempt.exception()) for attempt in attempts) == 7
    with pytest.raises(anthropic.ConflictError, match="memory_precondition_failed_error"):
        store.remove(memory, expected_content_sha256=memory.content_sha256)
    assert len(store.versions()) == 2


def test_paths_are_checked_and_form_a_tree(shared):
    store = Store(shared)
    store.add("/a/b", "x" * 102_400)
    for path in ("/a", "/a/b", "/a/b/c"):
        with pytest.raises(anthropic.ConflictError, match="memory_path_conflict_error"):
            store.add(path)
    for path in ("a", "/", "/x//y", "/x/../y", "/x\n", "/x\u200b", "/e\u0301", "/x" * 21, "/" + "x" * 1024):
        with pytest.raises(anthropic.BadRequestError, match="path: "):
            store.add(path)
    with pytest.raises(anthropic.BadRequestError, match="content: "):
        store.add("/large", "x" * 102_401)


def test_memories_are_listed_by_prefix_and_depth(shared):
    store, paths = Store(shared), ["/a-b", "/a/b/c", "/a/b/d", "/a/e", "/a0", "/z"]
    for path in paths[::-1]:
        store.add(path)

    def listed(**filters):
        return [item.path for item in store.api.memories.list(store.id, limit=2, **filters)]

    assert listed() == paths
    assert listed(path_prefix="/a/") == paths[1:4]
    assert listed(depth=1) == ["/a-b", "/a/", "/a0", "/z"]
    assert listed(depth=1, path_prefix="/a/") == ["/a/b/", "/a/e"]
    for number in range(15):
        store.add(f"/more/{number}")
    assert len(store.api.memories.list(store.id, limit=100, view="full").data) == 20


def test_a_session_s_changes_become_versions_and_it_sees_those_of_others(product, model):
    store = Store(product, "My Notes!", description="All about tea")
    kept, _, _ = (store.add(path) for path in ("/kept", "/sub/edited", "/dropped"))
    session = store.session(instructions="Note each order")
    assert session.retrieve().resources[0].mount_path == "/mnt/memory/my-notes"
    session.run(model, "cd /mnt/memory/my-notes; echo new > new; echo edit > sub/edited; rm dropped; touch kept")
    assert all(text in model.turns[0].text for text in ("All about tea", "Note each order"))
    assert store.texts() == {"/kept": "text", "/new": "new\n", "/sub/edited": "edit\n"}
    assert sorted(v.operation for v in store.versions(session_id=session.id)) == ["created", "deleted", "modified"]
    store.change(kept, path="/moved/here", content="from the API\n")
    assert session.run(model, "ls; cat moved/here") == "moved\nnew\nsub\nfrom the API\n"
    assert (len(store.versions()), session.errors()) == (7, [])
    product.session()
    assert [found.id for found in product.api.sessions.list(memory_store_id=store.id)] == [session.id]


def test_read_only_is_enforced_and_stores_of_one_name_stay_apart(product, model):
    first, second = Store(product), Store(product)
    first.add("/a")
    session = product.session(resources=[first.resource(access="read_only"), second.resource()])
    assert "Read-only" in session.run(model, "cd /mnt/memory; cp notes/a notes-2/b; rm notes/a")
    assert (first.texts(), second.texts()) == ({"/a": "text"}, {"/b": "text"})


def test_what_is_no_memory_is_reported_once_and_no_link_is_followed(product, model, tmp_path_factory):
    store, outside = Store(product), tmp_path_factory.mktemp("outside")
    session = store.session()
    odd = f"mkfifo pipe; ln -s {outside} away; printf '\\xff' > binary; head -c 102401 /dev/zero > large"
    session.run(model, f"cd /mnt/memory/notes; {odd}; echo 1 > fine")
    session.run(model, "true")
    assert (store.texts(), len(session.errors())) == ({"/fine": "1\n"}, 2)
    store.add("/away/escaped")
    store.add("/pipe")
    assert session.run(model, "cat pipe").startswith("text\n[Not all was put in your sandbox")
    assert (list(outside.iterdir()), "was not loaded" in session.errors()[-1].message) == ([], True)


def test_nothing_is_lost_when_the_store_changes_under_a_session(product, model):
    store = Store(product)
    log, fought, saved, dropped = (store.add(path, "0\n") for path in ("/log", "/fought", "/saved", "/dropped"))

    def script(request):
        if not request.results:
            return bash("cd /mnt/memory/notes; echo ours >> log; echo ours > fought; rm saved; echo ours > dropped")
        store.change(log, content="0\ntheirs\n")
        store.change(fought, content="theirs\n")
        store.change(saved, content="theirs\n")
        store.remove(dropped)
        return say("done")

    model.script = script
    session = store.session()
    session.turn()
    texts = store.texts()
    [copy] = [path for path in texts if path.startswith("/fought.conflict-")]
    expected = {"/log": "0\ntheirs\nours\n", "/fought": "theirs\n", "/saved": "theirs\n", "/dropped": "ours\n"}
    assert texts == expected | {copy: "ours\n"}
    assert copy in session.errors()[0].message
    assert session.run(model, "cat fought log") == "theirs\n0\ntheirs\nours\n"
    assert store.texts() == texts


def test_a_file_that_cannot_be_read_holds_up_no_other_and_is_not_overwritten(product, model):
    store = Store(product)
    locked, session = store.add("/a"), store.session()
    session.run(model, "cd /mnt/memory/notes; echo ours > a; chmod 0 a; echo 1 > b")
    assert (store.texts(), "was not read" in session.errors()[0].message) == ({"/a": "text", "/b": "1\n"}, True)
    store.change(locked, content="theirs\n")
    session.run(model, "chmod 600 a")
    assert sorted(store.texts().values()) == ["1\n", "ours\n", "theirs\n"]


def test_many_sessions_append_to_one_memory(product, model):
    store = Store(product)
    store.add("/log", "start\n")
    model.script = steps(bash("cat /proc/sys/kernel/random/uuid | tee -a /mnt/memory/notes/log"))
    sessions = [store.session() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda session: session.turn(), sessions))
    written = ["start", *(session.results()[0].strip() for session in sessions)]
    assert sorted(store.texts()["/log"].split()) == sorted(written)


def test_a_crash_while_saving_neither_loses_nor_repeats_a_change(product, model):
    store = Store(product)
    model.script = in_turn(bash("cd /mnt/memory/notes; for n in $(seq 300); do echo $n > $n; done"))
    session = store.session()
    session.tell()
    wait_for(lambda: store.api.memories.list(store.id, limit=1).data, "the first memory", every=0)
    product.close()
    product.start()
    session.idle()
    assert (len(store.texts()), len(store.versions(limit=100)), session.errors()) == (300, 300, [])


def test_a_lost_directory_is_loaded_again_and_deletes_nothing(product, model):
    store = Store(product)
    store.add("/a")
    session = store.session()
    session.run(model, "true")
    product.close()
    (product.data / "sandboxes" / session.id).rename(product.root / "lost")
    product.start()
    assert (session.run(model, "cat /mnt/memory/notes/a"), len(store.versions())) == ("text", 1)


def large_store(product):
    store = Store(product)
    return store, [store.add(f"/{n % 3}/{n}.md", f"text {n}\n") for n in range(150)]


def test_a_large_store_is_loaded_at_once_and_then_kept_in_step(product, model):
    store, memories = large_store(product)
    session = store.session()
    edits = "cd /mnt/memory/notes; cat */* | wc -l; rm 0/0.md; echo more >> 1/1.md"
    assert (session.run(model, edits).strip(), len(store.versions())) == ("150", 152)
    store.change(memories[2], content="theirs\n")
    store.remove(memories[3])
    assert session.run(model, "cat 2/2.md; ls 0/[03].md 2>/dev/null; echo again > 0/0.md") == "theirs\n"
    texts = store.texts()
    assert (len(texts), texts["/0/0.md"], texts["/1/1.md"]) == (149, "again\n", "text 1\nmore\n")
    assert (len(store.versions()), session.errors()) == (155, [])


@pytest.mark.parametrize("mark", ["an earlier boot", ""], ids=["loss of power", "kill"])
def test_files_that_are_missing_from_a_first_load_change_no_memory(product, model, mark):
    store, _ = large_store(product)
    session = store.session()
    session.run(model, "true")
    directory = product.data / "sandboxes" / session.id / store.id
    wait_for(lambda: not directory.with_suffix(".unsynced").exists(), "the files to be on disk")
    product.kill()
    product.kill_sandboxes()
    directory.with_suffix(".unsynced").write_text(mark)
    (directory / "0/0.md").unlink()
    (directory / "1/1.md").write_text("")
    product.start()
    assert "text 0\ntext 1\n" in session.run(model, "cd /mnt/memory/notes; cat 0/0.md 1/1.md")
    assert (len(store.versions()), session.errors()) == (150, [])


def test_the_basic_view_has_no_text_and_a_right_hash_lets_a_memory_go(shared):
    store = Store(shared)
    memory, here, versions = store.add("/a.md"), {"memory_store_id": store.id}, store.api.memory_versions
    for view, content in (("basic", None), ("full", "text")):
        assert store.api.memories.retrieve(memory.id, view=view, **here).content == content
        assert versions.retrieve(memory.memory_version_id, view=view, **here).content == content
    assert list(versions.list(store.id, service_account_id="svac_any")) == []
    assert store.remove(memory, expected_content_sha256=memory.content_sha256).id == memory.id
    archived = store.api.archive(store.id)
    assert archived in list(store.api.list(include_archived=True))
    assert store.id not in [listed.id for listed in store.api.list()]
