"""The Skills API, and skills in a session."""

import io
import zipfile

import anthropic
import pytest

from test_teams import team


def manual(name="release", description="Cuts a release", body="Step one."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n".encode()


def folder(**more):
    return [("dir/SKILL.md", manual(**more)), ("dir/bin/run.sh", b"#!/bin/sh\necho ran\n")]


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        for path, content in files:
            writer.writestr(path, content)
    return [("skill.zip", archive.getvalue())]


def using(skill, version=None):
    return {"type": "custom", "skill_id": skill.id, "version": version}


@pytest.mark.parametrize(("clean", "saved"), [("\n", "\r"), (" ", "\N{NO-BREAK SPACE}")])
def test_a_header_is_read_as_people_save_and_paste_it(product, clean, saved):
    skill = product.api.skills.create(files=[("dir/SKILL.md", manual().replace(clean.encode(), saved.encode()))])
    assert product.api.skills.versions.retrieve("latest", skill_id=skill.id).description == "Cuts a release"


def test_a_skill_has_versions_and_takes_them_with_it(product):
    skills, versions = product.api.skills, product.api.skills.versions
    skill = skills.create(files=folder())
    assert (skill.display_name, skills.retrieve(skill.id)) == ("release", skill)
    saved = b"\xef\xbb\xbf" + manual(description="Второй").replace(b"\n", b"\r\n")
    second = versions.create(skill.id, files=zipped([("d/", b""), ("d/SKILL.md", saved), ("__MACOSX/d/._x", b"")]))
    assert (second.description, versions.retrieve("latest", skill_id=skill.id)) == ("Второй", second)
    assert [version.id for version in versions.list(skill.id, limit=1)] == [second.id, skill.latest_version_id]
    archive = zipfile.ZipFile(io.BytesIO(versions.download(second.id, skill_id=skill.id).read()))
    assert (archive.namelist(), archive.read("release/SKILL.md")) == (["release/SKILL.md"], saved)
    with pytest.raises(anthropic.BadRequestError, match="must stay `release`"):
        versions.create(skill.id, files=folder(name="other"))

    assert versions.delete(second.id, skill_id=skill.id).id == second.id
    assert [found.latest_version_id for found in skills.list(source="custom")] == [skill.latest_version_id]
    with pytest.raises(anthropic.BadRequestError, match="only version"):
        versions.delete(skill.latest_version_id, skill_id=skill.id)
    assert list(skills.list(source="anthropic")) == []
    assert skills.delete(skill.id).id == skill.id
    assert (list(skills.list()), product.blobs()) == ([], [])


LINK = zipfile.ZipInfo("dir/link")
LINK.external_attr = 0o120777 << 16
BAD_UPLOADS = {
    "plain relative": [*folder(), ("dir/../../x", b"")],
    "not a plain": zipped([*folder(), ("/etc/x", b"")]),
    "one top directory": [*folder(), ("other/x", b"")],
    "SKILL.md at its root": [("dir/a/SKILL.md", manual())],
    "given twice": folder() * 2,
    "a file and a directory": [*folder(), ("dir/bin", b"")],
    "YAML header": [("dir/SKILL.md", b"no header")],
    "lowercase letters": folder(name="../up"),
    "is a link": zipped([*folder(), (LINK, b"/etc/passwd")]),
    "once unpacked": zipped([*folder(), ("dir/zeros", bytes(31 << 20))]),
    "1000 files": zipped((f"dir/{number}", b"") for number in range(1001)),
    "cannot be read": [("skill.zip", b"PK broken")],
}


@pytest.mark.parametrize("problem", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_cause(shared, problem):
    with pytest.raises(anthropic.BadRequestError, match=problem):
        shared.api.skills.create(files=BAD_UPLOADS[problem])
    assert shared.blobs() == []


def test_a_session_is_shown_cards_and_keeps_its_version_read_only(product, model):
    skill = product.api.skills.create(files=folder(), display_name="Releasing")
    agent = product.agent(skills=[using(skill)])
    session = product.session(agent)
    assert (agent.skills[0].version, session.retrieve().agent.skills[0].version) == ("latest", skill.latest_version_id)
    product.api.skills.versions.create(skill.id, files=folder(body="Step two."))
    session.turn()
    prompt = model.turns[0].text
    assert ("/workspace/skills/release/SKILL.md): Cuts a release" in prompt, "Step one" in prompt) == (True, False)
    assert product.sandboxes() == []
    assert "Step one.\nran\n" in session.run(model, "cd skills/release; cat SKILL.md; bin/run.sh")
    assert "Read-only" in session.run(model, "touch SKILL.md")
    assert "Step two." in product.session(agent).run(model, "cat skills/release/SKILL.md")


def test_skills_that_cannot_work_are_refused_and_a_deleted_one_is_reported(product, model):
    skill, twin = (product.api.skills.create(files=folder()) for _ in range(2))
    with pytest.raises(anthropic.BadRequestError, match="the name `release`"):
        product.agent(skills=[using(skill), using(twin)])
    with pytest.raises(anthropic.NotFoundError):
        product.agent(skills=[using(skill, twin.latest_version_id)])
    with pytest.raises(anthropic.BadRequestError, match="`read` tool"):
        product.session(product.agent(skills=[using(skill)], tools=[]))
    session = product.session(product.agent(skills=[using(skill)]))
    product.api.skills.delete(skill.id)
    assert session.run(model, "printf on").startswith("on\n[Not all was put in your sandbox")
    assert "was deleted" in session.errors()[0].message


def test_skills_are_the_same_outside_the_beta(product):
    skills, versions = product.sdk.skills, product.sdk.skills.versions
    skill = skills.create(files=folder(), display_name="Releases")
    assert (skill.display_name, list(skills.list(source="custom"))) == ("Releases", [skill])
    second = versions.create(skill.id, files=folder(description="Second"))
    assert versions.retrieve("latest", skill_id=skill.id) == second
    assert versions.delete(second.id, skill_id=skill.id).id == second.id
    assert skills.retrieve(skill.id).latest_version_id == skill.latest_version_id
    assert skills.delete(skill.id).id == skill.id
    assert list(skills.list()) == []


def test_an_anthropic_skill_is_one_that_the_workspace_has_provided(product, model):
    skills, pdf = product.api.skills, {"type": "anthropic", "skill_id": "pdf"}
    provide = {"files": folder(name="pdf", description="Reads PDFs"), "extra_body": {"source": "anthropic"}}
    namesake, red = skills.create(files=folder(name="pdf")), team(product, "red")
    red.api.skills.create(**provide)
    with pytest.raises(anthropic.BadRequestError, match="provide `pdf` .* `source=anthropic`"):
        product.agent(skills=[pdf])
    skill = skills.create(**provide)
    assert (skill.id, skill.source.type, skills.retrieve("pdf")) == ("pdf", "anthropic", skill)
    assert [list(skills.list(source=source)) for source in ("anthropic", "custom")] == [[skill], [namesake]]
    with pytest.raises(anthropic.ConflictError):
        skills.create(**provide)
    with pytest.raises(anthropic.BadRequestError, match='`type` of `pdf` is "anthropic"'):
        product.agent(skills=[using(skill)])
    red.api.skills.delete("pdf")

    session = product.session(product.agent(skills=[pdf]))
    assert [it.to_dict() for it in session.retrieve().agent.skills] == [pdf | {"version": skill.latest_version_id}]
    assert session.run(model, "skills/pdf/bin/run.sh") == "ran\n"
    assert "Reads PDFs" in str(model.turns[0].body["system"])
