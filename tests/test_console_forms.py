"""Making, changing and removing things in the web console, in Chromium."""

import json
import re
from datetime import datetime

from playwright.sync_api import expect

from rig import Fault, bash, in_turn, message, steps, wait_for
from rig.product import MODEL
from rig.services import Host

SAVE_AGENT = "Save as a new version"


def field(console, label):
    return console.page.get_by_label(label, exact=True)


def button(console, name):
    return console.page.get_by_role("button", name=name, exact=True)


def heading(console):
    return console.page.get_by_role("heading", level=1)


def deploy(product, **fields):
    needs = {"agent": product.agent().id, "environment_id": product.environment().id}
    return product.api.deployments.create(name="nightly", initial_events=[message("Triage")], **needs | fields)


def test_a_write_acts_once_through_a_double_click_a_lost_reply_and_a_restart(console, product):
    console.open("/start")
    # The second click comes after the first has been answered, and lands on the next step's button.
    console.click("Create agent")
    button(console, "Create environment").dispatch_event("click", {"detail": 2})
    console.follow("Assistant")
    console.page.go_back()
    expect(button(console, "Create environment")).to_be_visible()
    assert list(product.api.environments.list()) == []
    button(console, "Create environment").evaluate("it => { it.click(); it.click() }")

    console.fill({"Task": "Only once"})
    console.lose_reply("/sessions")
    console.click("Start session")
    console.shows("It is safe to try again")
    product.kill()
    product.start()
    console.page.reload()
    expect(field(console, "Task")).to_have_value("Only once")
    console.click("Start session")
    console.shows("Open the session")
    made = (product.api.agents, product.api.environments, product.api.sessions)
    assert [len(list(it.list())) for it in made] == [1, 1, 1]

    deployment = deploy(product)
    console.visit(f"/deployments/{deployment.id}")
    console.lose_reply(f"/deployments/{deployment.id}/pause")
    for name in ("Pause", "Unpause", "Pause"):
        button(console, name).dblclick()
    expect(button(console, "Unpause")).to_be_enabled()
    for runs in (1, 2):
        button(console, "Run now").dblclick(delay=60)
        expect(console.page.get_by_role("link", name="Open the session")).to_have_count(runs)
    assert len(list(product.api.deployment_runs.list())) == 2


def test_a_save_sends_only_the_edit_and_a_conflict_keeps_the_draft(console, product):
    environments = product.api.environments
    config = {"type": "cloud", "networking": {"type": "unrestricted"}}
    made = environments.create(name="open", config=config, metadata={"constructor": "old", "type": "a\nb"})
    console.open(f"/environments/{made.id}")
    console.fill({"Description": "Mine"})
    environments.update(made.id, config={"type": "cloud", "networking": {"type": "limited"}})
    with console.page.expect_request(lambda it: it.method == "POST") as sent:
        console.click("Save")
    assert sent.value.post_data_json == {"description": "Mine"}
    console.shows("Saved.")
    expect(field(console, "Network")).to_have_value("limited")

    for choice, kept in (("Take theirs", "Theirs"), ("Keep mine", "Ours")):
        console.fill({"Description": f"Ours: {choice}"})
        environments.update(made.id, description=f"Theirs: {choice}")
        console.click("Save")
        expect(console.region("Conflict")).to_contain_text(f"-Description: Theirs: {choice}+Description: Ours")
        console.click(choice)
        console.click("Save")
        console.shows("Saved.")
        assert environments.retrieve(made.id).description == f"{kept}: {choice}"

    console.click("Remove Metadata, row 1")
    console.click("Add metadata")
    console.page.keyboard.type("type")
    field(console, "Value").last.fill("new")
    console.click("Save")
    expect(console.page.get_by_role("alert")).to_have_text("Another row has this key.")
    field(console, "Key").last.fill("team")
    with console.page.expect_request(lambda it: it.method == "POST") as sent:
        console.click("Save")
    assert sent.value.post_data_json == {"metadata": {"constructor": None, "team": "new"}}
    console.shows("Saved.")
    assert environments.retrieve(made.id).metadata == {"team": "new", "type": "a\nb"}


def test_a_draft_outlasts_navigation_a_reload_and_a_slow_save_and_ends_at_sign_out(console, product):
    agent = product.agent(system="One")
    console.open(f"/agents/{agent.id}")
    console.fill({"System prompt": "Two"})
    console.follow("Versions")
    console.page.reload()
    console.page.go_back()
    expect(field(console, "System prompt")).to_have_value("Two")

    product.api.agents.update(agent.id, description="Theirs")
    held = []
    console.page.route(
        f"**/v1/agents/{agent.id}", lambda it: held.append(it) if it.request.method == "POST" else it.fallback()
    )
    with console.page.expect_request(lambda it: it.method == "POST"):
        console.click(SAVE_AGENT)
    console.fill({"System prompt": "Three"})
    wait_for(lambda: console.page.title() and held, "the save")
    held.pop().fallback()
    console.shows("Version 3")
    expect(button(console, SAVE_AGENT)).to_be_enabled()
    expect(field(console, "System prompt")).to_have_value("Three")
    expect(console.region("Conflict")).to_be_hidden()
    saved = product.api.agents.retrieve(agent.id)
    assert (saved.system, saved.description) == ("Two", "Theirs")

    assert "Three" in console.storage
    console.click("Sign out")
    console.fill({"API key": product.key})
    assert console.storage == "[{},{}]"
    console.click("Sign in")
    expect(field(console, "System prompt")).to_have_value("Two")


def test_an_agents_json_is_kept_when_it_is_wrong_and_any_version_is_restored(console, product):
    agent = product.agent(model="claude-opus-4-6")
    product.api.agents.update(agent.id, model={"id": "claude-opus-4-6", "effort": "high"}, metadata={"a": "b"})
    console.open(f"/agents/{agent.id}")
    console.click("JSON")
    definition = json.loads(field(console, "Definition").input_value())
    for wrong, said in (
        ({"tools": [{"type": "agent_toolset_20260401", "configs": {}}]}, "tools[0].configs must be a list"),
        ({"system": [{"type": "text", "text": "Hi"}]}, "system must be a text"),
        ({"sytem": "Hi"}, "no field “sytem”"),
    ):
        console.fill({"Definition": json.dumps(definition | wrong)})
        console.click("Form")
        console.shows(said)
        expect(field(console, "Definition")).to_have_value(json.dumps(definition | wrong))
    console.click("Discard changes")

    console.follow("Versions")
    console.page.get_by_role("button", name="Version 1").click()
    console.click("Restore")
    console.confirm("Restore")
    restored = product.api.agents.retrieve(agent.id)
    assert (restored.version, restored.model.effort, restored.metadata) == (3, None, {})
    console.visit(f"/agents/{agent.id}/nowhere")
    console.shows("There is no such page")


def test_an_error_stands_beside_its_field_in_the_forms_words(console, product):
    taken = product.environment()
    key = json.loads(product.command("keys", "create", "console", "--json").stdout)
    console.sign_in("/environments/new", key=key["key"])
    for fields, label, said in (
        ({"Name": "   "}, "Name", "This cannot be left empty."),
        ({"Name": taken.name}, "Name", "Another environment has that name."),
        ({"Allowed hosts": "a.test\n\nhttp://b.test"}, "Allowed hosts", "“http://b.test”: must be a host name"),
    ):
        console.fill(fields)
        console.click("Create environment")
        console.refuses(label, said)
    console.fill({"Allowed hosts": "", "pip": "numpy"})
    expect(console.page.get_by_role("alert")).to_be_hidden()
    console.click("Create environment")
    console.shows("packages need “Package registries too”")

    product.command("keys", "revoke", key["id"])
    wait_for(lambda: product.http.get("/v1/vaults", headers={"x-api-key": key["key"]}).status_code == 401, "a refusal")
    console.page.get_by_role("link", name="Vaults").click()
    expect(console.page.get_by_role("alert")).to_contain_text("the server no longer takes your key")


def test_a_secret_is_stored_as_it_was_pasted_and_never_in_the_browser(console, model, product):
    secret = " -----BEGIN hush-----\r\nline two\r\n"
    vault = product.api.vaults.create(display_name="CI")
    console.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.open(f"/vaults/{vault.id}")
    with Host() as host:
        console.click("Add credential")
        console.fill({"Variable": "PEM", "Hosts that get it": host.address})
        console.page.evaluate("text => navigator.clipboard.writeText(text)", secret)
        field(console, "Secret").press("ControlOrMeta+v")
        field(console, "Swap it in bodies").check()
        assert ("PEM" in console.storage, "hush" in console.storage) == (True, False)
        console.confirm("Save")
        session = product.session(environment=product.environment([host.address]), vault_ids=[vault.id])
        session.run(model, f"curl -s --noproxy '' -H 'content-type: text/plain' --data-binary \"$PEM\" {host.url}")
    assert host.hits[0].body.decode() == secret

    console.click("Edit credential")
    console.fill({"Label": "Signing"})
    (credential,) = product.api.vaults.credentials.list(vault.id)
    narrowed = {"type": "environment_variable", "networking": {"type": "limited", "allowed_hosts": ["a.test"]}}
    product.api.vaults.credentials.update(credential.id, vault_id=vault.id, auth=narrowed)
    console.confirm("Save")
    console.shows("Signing (PEM)", "a.test")

    console.click("Add credential")
    console.fill({"Variable": "PEM", "Secret": "hush", "Hosts that get it": "a.test"})
    console.click("Save")
    console.refuses("Variable", "Another credential in this vault already has it.")
    console.click("Cancel")
    console.click("Delete credential")
    expect(console.page.get_by_role("dialog")).to_contain_text("Signing (PEM)")
    console.confirm("Delete")
    console.shows("No credentials")


def test_an_oauth_client_is_never_dropped_and_can_be_added_and_replaced(console, product):
    vault = product.api.vaults.create(display_name="CI")
    console.open(f"/vaults/{vault.id}")
    with Host(lambda hit: (401, {}, b"")) as host:
        console.click("Add credential")
        field(console, "Kind").select_option("MCP OAuth token")
        console.fill({"MCP server's URL": f"{host.url}/mcp", "Secret": "hush", "Client id": "one"})
        console.click("Save")
        console.refuses("Refresh token", "cannot be left empty")
        console.fill({"Client id": "", "Secret expires": "2999-01-02T03:04"})
        console.confirm("Save")
        (credential,) = product.api.vaults.credentials.list(vault.id)
        assert credential.auth.expires_at == datetime(2999, 1, 2, 3, 4).astimezone()
        for client in ("one", "two"):
            console.click("Edit credential")
            console.fill({"Token endpoint": f"{host.url}/{client}", "Client id": client, "Resource": client})
            console.click("Save")
            console.refuses("Refresh token", "cannot be left empty")
            console.fill({"Refresh token": f"for-{client}"})
            console.confirm("Save")
        console.click("Try credential")
        console.shows("its server refused it")
    refreshes = [(hit.path, hit.body) for hit in host.hits if hit.path != "/mcp"]
    assert refreshes == [("/two", b"grant_type=refresh_token&refresh_token=for-two&client_id=two&resource=two")]


def test_a_deployment_is_made_changed_and_archived_and_says_what_it_lacks(console, model, product):
    model.script = in_turn(Fault(400, "invalid_request_error"))
    product.agent()
    spare, environment = product.environment(), product.environment()
    vault = product.api.vaults.create(display_name="CI")
    store = product.api.memory_stores.create(name="notes")
    console.open("/deployments")
    console.follow("New deployment")
    console.fill({"Name": "leap", "Message": "Triage", "Schedule": "0 6 30 2 *", "Time zone": "Asia/Tokyo"})
    console.shows("Names a time that never comes.")
    console.fill({"Schedule": "0 6 29 2 *", "Budget of each session, in dollars": "2.5"})
    expect(console.region("Next times").get_by_role("listitem")).to_have_text([re.compile(r"February 29.* 6:00")] * 5)
    first = console.region("Next times").locator("time").first.get_attribute("datetime")
    field(console, "CI").check()
    console.click("Create deployment")
    expect(console.region("What it uses")).to_contain_text(f"{environment.name} VaultCI")
    console.shows("$2.50")
    (made,) = product.api.deployments.list()
    assert (made.vault_ids, made.schedule.upcoming_runs_at[0]) == ([vault.id], datetime.fromisoformat(first))
    console.click("Run now")
    expect(console.page.get_by_role("row", name="Open the session")).to_contain_text("Failed")

    console.follow(environment.name)
    console.click("Delete environment")
    expect(console.page.get_by_role("dialog").get_by_role("link", name="leap")).to_be_visible()
    console.confirm("Delete")
    console.visit(f"/deployments/{made.id}")
    console.click("Pause")
    console.shows("It cannot run until", "is deleted")
    expect(button(console, "Unpause")).to_be_disabled()

    repository = {"type": "github_repository", "url": "https://git.test/a.git", "mount_path": "/workspace/b"}
    resources = [repository | {"authorization_token": "hush"}]
    product.api.deployments.update(made.id, environment_id=spare.id, resources=resources)
    console.visit(f"/deployments/{made.id}/settings")
    console.fill({"Schedule": ""})
    console.click("Add a memory store")
    field(console, "Access").select_option("Read only")
    console.fill({"Instructions": "Look here first."})
    console.click("Save")
    console.shows("Give the repositories' tokens again")
    field(console, "The repositories with no token above need none").check()
    console.fill({"Repository's URL": "https://me:hush@git.test/a.git"})
    assert "hush" not in console.storage
    console.click("Save")
    console.refuses("Repository's URL", "A token goes in “Token”.")
    console.fill({"Repository's URL": repository["url"], "Token": "hush", "Branch or full commit id": "next"})
    assert "hush" not in console.storage
    console.click("Save")
    console.shows("Saved.")
    changed = product.http.get(f"/v1/deployments/{made.id}").json()
    assert changed["schedule"] is None
    assert changed["resources"] == [
        repository | {"checkout": {"type": "branch", "name": "next"}},
        {
            "type": "memory_store",
            "memory_store_id": store.id,
            "access": "read_only",
            "instructions": "Look here first.",
        },
    ]
    console.click("Archive deployment")
    console.confirm("Archive")
    console.shows("Archived")


def test_memories_are_written_here_and_each_change_is_rightly_named(console, product):
    console.open("/memory")
    console.click("New store")
    console.fill({"Name": "notes"})
    console.confirm("Create store")
    console.click("New memory")
    console.fill({"Path": "taste.md", "Text": "quince\n"})
    console.confirm("Create memory")
    (store,) = product.api.memory_stores.list()
    memories = product.api.memory_stores.memories
    (memory,) = memories.list(store.id)
    memories.update(memory.id, memory_store_id=store.id, content="pear\r\nplum\r\n")
    expect(console.region("Memory")).to_contain_text("plum")
    for edit in ({"Text": "pear\nmedlar\n"}, {"Path": "/fruit.md"}):
        console.click("Edit memory")
        console.fill(edit)
        console.confirm("Save")
    console.shows("Renamed from /taste.md to /fruit.md")
    assert memories.retrieve(memory.id, memory_store_id=store.id).content == "pear\r\nmedlar\r\n"
    button(console, "Redact version").last.click()
    console.confirm("Redact")
    console.shows("This version was redacted.", "so this is its whole text")
    expect(console.page.get_by_role("main")).not_to_contain_text(re.compile(r"quince|No difference|\+pear"))

    console.click("Delete memory")
    console.confirm("Delete")
    console.visit(f"/memory/{store.id}")
    console.shows("This memory was deleted.", "Renamed from")
    button(console, "Restore version").first.click()
    console.confirm("Restore")
    expect(console.region("Memory")).to_contain_text("/fruit.mdpear")
    console.click("Edit store")
    console.fill({"Name": "orchard"})
    console.confirm("Save")
    expect(heading(console)).to_have_text("orchard")
    console.click("Archive store")
    console.confirm("Archive")
    expect(button(console, "Edit memory")).to_be_hidden()
    console.click("Delete store")
    console.confirm("Delete")
    console.shows("No memory stores yet")


def test_an_upload_and_a_skill_made_here_reach_a_session(console, model, product, project):
    agent, _ = product.agent(name="reader"), product.environment()
    (project / "SKILL.md").write_text("---\nname: prune\ndescription: First.\n---\nCut.\n")
    (project / "table.csv").write_text("pears,7\n")
    console.open("/uploads")
    console.click("Upload a file")
    field(console, "File").set_input_files(project / "table.csv")
    console.lose_reply("/files")
    console.click("Upload")
    expect(console.page.get_by_role("alert")).to_be_visible()
    console.confirm("Upload")
    (upload,) = product.api.files.list()

    console.visit("/skills")
    console.click("New skill")
    field(console, "Files").set_input_files(project / "table.csv")
    console.click("Create skill")
    console.refuses("Files", "SKILL.md")
    field(console, "Files").set_input_files(project / "SKILL.md")
    console.confirm("Create skill")
    (project / "SKILL.md").write_text("---\nname: prune\ndescription: Second.\n---\nCut more.\n")
    console.click("New version")
    field(console, "Upload from").select_option("A folder")
    field(console, "Files").set_input_files(project)
    console.confirm("Upload")
    expect(console.page.get_by_role("row", name="Latest")).to_contain_text("Second.")
    button(console, "Delete version").last.click()
    console.confirm("Delete")
    expect(console.page.get_by_role("main")).not_to_contain_text("First.")
    skill = console.page.url

    console.visit(f"/agents/{agent.id}")
    field(console, "prune").check()
    console.click(SAVE_AGENT)
    console.shows("Version 2")
    console.click("New session")
    console.click("Add an upload")
    console.fill({"Mount path": "../first.csv"})
    console.click("Create session")
    console.refuses("Mount path", "Must be a path")
    console.fill({"Mount path": "first.csv"})
    console.click("Add a repository")
    console.fill({"Repository's URL": f"{product.url}/a.git", "Branch or full commit id": "a" * 40})
    console.page.get_by_text("More settings").click()
    console.fill({"Changes to the agent, as JSON": '{"system": "Count pears."}'})
    console.confirm("Create session")
    (session,) = product.api.sessions.list()
    assert session.resources[1].checkout.sha == "a" * 40
    console.follow("Resources")
    console.click("Replace token")
    console.page.keyboard.type("hush")
    console.confirm("Save")
    assert product.api.sessions.retrieve(session.id).resources[1].updated_at > session.resources[1].updated_at
    button(console, "Delete resource").last.click()
    console.confirm("Delete")
    console.click("Add an upload")
    console.fill({"Mount path": "second.csv"})
    console.confirm("Add")
    console.follow("Transcript")
    model.script = steps(bash("cd /mnt/session/uploads; paste -d+ first.csv second.csv"))
    console.say("go")
    console.shows("pears,7+pears,7")
    assert "Count pears." in json.dumps(model.turns[0].body)
    assert "Second." in json.dumps(model.turns[0].body)

    with console.page.expect_download() as exported:
        console.click("Export session")
    console.visit("/sessions")
    console.click("Import session")
    field(console, "Exported session").set_input_files(exported.value.path())
    console.confirm("Import")
    console.shows("pears,7+pears,7")
    assert session.id not in console.page.url

    console.page.goto(skill)
    console.click("Delete skill")
    expect(console.page.get_by_role("dialog").get_by_role("link", name="reader")).to_be_visible()
    console.confirm("Delete")
    console.shows("No skills yet")
    console.visit("/uploads")
    expect(console.page.get_by_role("row", name="table.csv")).to_contain_text([upload.id])
    console.click("Delete file")
    console.confirm("Delete")
    console.shows("No uploads yet")
    console.click("Sessions' files")
    console.shows("table.csv", "Input")


def test_a_webhook_shows_its_secret_once_and_is_switched_and_deleted(console, product):
    console.open("/webhooks/new")
    expect(field(console, "URL")).to_be_visible()
    offered = console.page.locator("input[name=enabled_events]").evaluate_all("all => all.map(it => it.value)")
    schemas = product.http.get("/openapi.json").json()["components"]["schemas"]
    assert sorted(offered) == schemas["WebhookParams"]["properties"]["enabled_events"]["items"]["enum"]
    with Host() as host:
        console.fill({"URL": f"{host.url}/hook"})
        console.click("Create webhook")
        console.shows("Choose at least one event.")
        field(console, "agent.created").check()
        console.click("Create webhook")
        console.refuses("URL", "not a public address")
        field(console, "It may be a private address").check()
        console.lose_reply("/webhooks")
        console.click("Create webhook")
        console.shows("It is safe to try again")
        console.click("Create webhook")
        console.shows("The answer that held the signing secret was lost.")
        console.click("New signing secret")
        console.confirm("Replace the secret")
        secret = console.region("New signing secret").locator("code").inner_text()
        assert secret not in console.storage
        agent = product.agent()
        (hit,) = wait_for(lambda: host.hits, "a delivery")
    assert product.api.webhooks.unwrap(hit.body.decode(), headers=hit.headers, key=secret).data.id == agent.id
    console.click("Disable")
    console.shows("Disabled")
    console.click("Delete webhook")
    console.confirm("Delete")
    console.shows("No webhooks yet")


def test_an_environment_and_its_workers_key_are_made_by_keyboard_alone(console, product):
    keyboard = console.page.keyboard

    def reach(control):
        expect(control).to_be_visible()
        for _ in range(30):
            if control.evaluate("it => it === document.activeElement"):
                return
            keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {control}")

    console.open("/agents")
    console.shows("No agents yet")
    keyboard.type("ge")
    reach(console.page.get_by_role("link", name="New environment"))
    keyboard.press("Enter")
    reach(field(console, "Name"))
    keyboard.type("own")
    keyboard.press("Tab")
    keyboard.press("ArrowDown")
    keyboard.press("Tab")
    keyboard.press("Enter")
    reach(button(console, "New key"))
    keyboard.press("Enter")
    keyboard.type("laptop\n")
    key = console.region("New key").locator("code").inner_text()
    expect(button(console, "New key")).to_be_focused()
    (environment,) = product.api.environments.list()
    poll = f"/v1/environments/{environment.id}/work/poll"
    assert product.http.get(poll, headers={"x-api-key": key}).status_code == 200

    reach(button(console, "Delete key"))
    keyboard.press("Enter")
    reach(button(console, "Delete"))
    keyboard.press("Enter")
    console.shows("No keys yet")
    assert product.http.get(poll, headers={"x-api-key": key}).status_code == 401


def test_a_dream_is_started_canceled_and_archived(console, product, model):
    store = product.api.memory_stores.create(name="notes")
    past = product.session(title="Fruit")
    model.script = in_turn(bash("sleep 600"))
    console.open("/dreams/new")
    expect(field(console, "Memory store")).to_have_value(store.id)
    console.fill({"Model": MODEL, "Instructions": "Keep the quinces."})
    console.click("Start dream")
    console.shows("Choose at least one session")
    console.page.get_by_label("Fruit").check()
    field(console, "Write the result to").select_option("The store itself")
    console.click("Start dream")
    console.shows("Dream of notes", "Running", "In the store itself", "Open the session", "Keep the quinces.")
    (dream,) = product.api.dreams.list()
    assert (dream.inputs[1].session_ids, dream.outputs[0].memory_store_id) == ([past.id], store.id)

    console.click("Cancel dream")
    console.confirm("Cancel dream")
    console.shows("Canceled")
    console.click("Archive dream")
    console.confirm("Archive")
    console.follow("Dreams")
    console.shows("No dreams yet")
    field(console, "Show archived").check()
    console.shows("Dream of notes", "Canceled")
