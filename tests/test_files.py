"""The Files API: uploads, their mounts, and what comes back."""

import base64
import sqlite3
from contextlib import closing

import anthropic
import pytest

from rig import Product, bash, in_turn, wait_for

OUTPUTS = "/mnt/session/outputs"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def upload(product, name="data.csv", content=b"n\n1\n", **more):
    return product.api.files.upload(file=(name, content), **more)


def mounted(file, path=None):
    return {"type": "file", "file_id": file.id, "mount_path": path}


def outputs(product, session):
    files = list(product.api.files.list(scope_id=session.id))
    return {file.filename: file for file in files if file.downloadable}


def test_a_file_is_uploaded_listed_and_deleted_with_its_content(product):
    files = product.api.files
    first, second, third = (upload(product, name) for name in ("../a/数据.csv", "C:\\b\\x y.json", "c"))
    assert (first.filename, first.mime_type, first.size_bytes, second.filename) == (
        "数据.csv",
        "text/csv",
        4,
        "x y.json",
    )
    assert files.retrieve_metadata(first.id) == first
    assert list(files.list(limit=2)) == [third, second, first]
    assert list(files.list(ids=[first.id, "file_gone", third.id])) == [third, first]
    for name, expected in (("after_id", first), ("before_id", third)):
        page = product.http.get("/v1/files", params={name: second.id}).json()
        assert (page["first_id"], page["last_id"], page["has_more"]) == (expected.id, expected.id, False)
    with pytest.raises(anthropic.BadRequestError, match="file_not_downloadable"):
        files.download(first.id)
    assert files.delete(first.id).id == first.id
    assert (len(list(product.sdk.files.list())), len(product.blobs())) == (2, 2)


def test_a_refused_or_repeated_upload_leaves_nothing(product):
    with pytest.raises(anthropic.BadRequestError, match="expires_in_seconds"):
        upload(product, expires_in_seconds=5)
    twice = product.http.post("/v1/files", files=[("file", ("a", b"1")), ("file", ("b", b"2"))])
    form = {"content-type": "multipart/form-data; boundary=b"}
    cut = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nnever ends'
    others = [product.http.post("/v1/files", content=body, headers=form) for body in (cut, b"x" * (8 << 20), b"")]
    assert [reply.status_code for reply in (twice, *others, product.http.post("/v1/files", json={}))] == [400] * 5
    assert product.blobs() == []
    first, again = (upload(product, extra_headers={"Idempotency-Key": "1"}) for _ in range(2))
    assert (first, len(product.blobs())) == (again, 1)


def test_a_large_file_is_streamed_and_a_larger_one_refused(product, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.bin"
    with path.open("w+b") as file:
        file.truncate(128 << 20)
        before = product.peak_memory()
        assert product.api.files.upload(file=file).size_bytes == 128 << 20
        assert product.peak_memory() - before < 40 << 20
        file.truncate(600 << 20)
        with pytest.raises(anthropic.APIStatusError, match="larger than 500 MiB"):
            product.api.files.upload(file=file)
    assert len(product.blobs()) == 1


def test_an_expired_file_loses_its_content(product):
    file = upload(product, expires_in_seconds=3600)
    assert (file.expires_at - file.created_at).total_seconds() == 3600
    product.kill()
    with closing(sqlite3.connect(product.data / "reinsman.db")) as database, database:
        database.execute("UPDATE records SET created_at = 0 WHERE kind = 'file_expiry'")
    product.start()
    wait_for(lambda: not product.blobs(), "the content to be erased")
    with pytest.raises(anthropic.NotFoundError, match="file_expired"):
        product.session(resources=[mounted(file)])


def test_a_mount_is_a_read_only_copy_that_outlives_its_upload(product, model):
    file = upload(product)
    session = product.session(resources=[mounted(file), mounted(file, "/in/a b.csv")])
    product.api.files.delete(file.id)
    first, second = session.retrieve().resources
    assert (first.mount_path, second.mount_path) == (
        f"/mnt/session/uploads/{file.id}",
        "/mnt/session/uploads/in/a b.csv",
    )
    assert product.api.files.retrieve_metadata(first.file_id).scope.id == session.id
    shown = session.run(model, "cd /mnt/session/uploads; cat in/*; echo x > in/*; touch new")
    assert ("n\n1\n" in shown, shown.count("Read-only file system")) == (True, 2)
    assert second.mount_path in model.turns[0].text
    product.api.sessions.delete(session.id)
    assert (list(product.api.files.list()), product.blobs()) == ([], [])


def test_files_come_and_go_in_a_live_sandbox(product, model):
    session, resources = product.session(), product.api.sessions.resources
    session.run(model, "cd /mnt/session/uploads; KEPT=shell")
    first, second = (resources.add(session.id, **mounted(upload(product), path)) for path in ("a/b", "c"))
    assert resources.retrieve(first.id, session_id=session.id) == first
    assert list(resources.list(session.id, limit=1)) == list(resources.list(session.id)) == [first, second]
    assert session.run(model, "echo $KEPT *; cat a/b") == "shell a c\nn\n1\n"
    assert resources.delete(first.id, session_id=session.id).id == first.id
    resources.add(session.id, **mounted(upload(product, content=b"new"), "a"))
    product.api.files.delete(second.file_id)
    assert session.run(model, "echo *; cat a").startswith("a\nnew\n[Not all was put in your sandbox")
    assert "uploads/c is missing" in session.errors()[0].message


@pytest.mark.parametrize("path", ["../x", "/mnt/session/uploads/../x", "a", "a/b", "", "x\ny", "x" * 256])
def test_a_mount_path_stays_inside_and_apart(product, path):
    file = upload(product)
    with pytest.raises(anthropic.BadRequestError, match=r"resources\[1\].mount_path"):
        product.session(resources=[mounted(file, "a"), mounted(file, path)])
    assert len(product.blobs()) == 1


def test_outputs_are_copied_once_replaced_in_place_and_only_if_regular(product, model):
    session = product.session()
    odd = "mkfifo pipe; ln -s /etc/passwd link; ln -s /etc directory; truncate -s 501M huge"
    session.run(model, f"cd {OUTPUTS}; mkdir sub; echo 1 > kept.txt; echo 1 > sub/changed.md; echo 1 > gone; {odd}")
    before = outputs(product, session)
    assert sorted(before) == ["gone", "kept.txt", "sub/changed.md"]
    assert "500 MiB" in session.errors()[0].message
    product.api.files.delete(before["gone"].id)
    session.run(model, "rm huge; echo 2 > sub/changed.md")
    after = outputs(product, session)
    assert (after["kept.txt"], len(list(product.api.files.list()))) == (before["kept.txt"], 2)
    assert product.api.files.download(after["sub/changed.md"].id).read() == b"2\n"
    product.api.sessions.delete(session.id)
    assert product.blobs() == []


def test_an_output_is_collected_again_when_only_its_content_tells_that_it_changed(product, model):
    session = product.session()
    session.run(model, f"cd {OUTPUTS}; echo 1 > changed; echo 1 > same; touch -d @1000 *")
    before = outputs(product, session)
    session.run(model, "echo 2 > changed; echo 1 > same; touch -d @1000 *")
    after = outputs(product, session)
    assert product.api.files.download(after["changed"].id).read() == b"2\n"
    assert after["same"] == before["same"]


def test_an_output_whose_name_is_not_utf_8_is_collected_once(product, model):
    session = product.session()
    session.run(model, rf"echo latin > {OUTPUTS}/$'caf\xe9.txt'")
    before = outputs(product, session)
    assert product.api.files.download(before["caf%E9.txt"].id).read() == b"latin\n"
    session.run(model, "true")
    assert outputs(product, session) == before


def test_of_too_many_outputs_those_nearest_the_top_are_collected(product, model):
    session = product.session(product.agent(harness={"snapshots": False}))
    model.script = in_turn(bash(f"cd {OUTPUTS}; mkdir -p a/b; echo 1 > report; cd a/b; seq 10001 | xargs touch"))
    session.turn(seconds=120)
    assert "report" in outputs(product, session)
    assert "over 10000 files" in session.errors()[0].message


def test_a_hostile_name_stays_text_in_a_download(product, model):
    session = product.session()
    session.run(model, f"""echo '<script>' > {OUTPUTS}/$'a"\\r\\nSet-Cookie: é.html'""")
    [file] = outputs(product, session).values()
    headers = product.http.get(f"/v1/files/{file.id}/content").headers
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%0D%0ASet-Cookie%3A%20%C3%A9.html"
    assert (headers["x-content-type-options"], "set-cookie" in headers) == ("nosniff", False)


def test_outputs_are_collected_though_the_sandbox_and_the_server_died(product, model):
    model.script = in_turn(bash(f"echo 1 > {OUTPUTS}/report; sleep 61"))
    session = product.session()
    session.tell()
    wait_for(lambda: product.runs("sleep 61"), "the command to start")
    product.close()
    product.start()
    session.idle()
    assert list(outputs(product, session)) == ["report"]


def test_a_message_may_name_files(product, model):
    def naming(kind, file):
        return {"type": "user.message", "content": [{"type": kind, "source": {"type": "file", "file_id": file.id}}]}

    image, notes = upload(product, "dot.png", PNG), upload(product, "notes.md", "\ufeffсвежие notes".encode())
    session = product.session(initial_events=[naming("image", image)])
    session.idle()
    session.send(naming("document", notes))
    session.idle()
    assert base64.b64encode(PNG).decode() in model.turns[-1].text
    assert '"свежие notes' in model.turns[-1].text
    for kind, file in (("image", notes), ("document", image)):
        with pytest.raises(anthropic.BadRequestError, match=file.id):
            session.send(naming(kind, file))


def test_without_isolation_only_a_mount_is_refused(model, tmp_path):
    with closing(Product(model, tmp_path, "--sandbox", "none")) as product:
        assert product.session().run(model, "echo fine") == "fine\n"
        assert "cannot mount" in product.session(resources=[mounted(upload(product))]).run(model, "true")


def test_files_are_the_same_outside_the_beta(product, model):
    files, session = product.sdk.files, product.session()
    file = files.upload(file=("a.txt", b"text"), expires_in_seconds=3600)
    assert (file.expires_at - file.created_at).total_seconds() == 3600
    assert list(files.list(ids=[file.id])) == [files.retrieve_metadata(file.id)] == [file]
    session.run(model, f"printf made > {OUTPUTS}/b.txt")
    assert files.download(outputs(product, session)["b.txt"].id).read() == b"made"
    assert files.delete(file.id).id == file.id
    assert [listed.filename for listed in files.list()] == ["b.txt"]
