// The main flows, through the official TypeScript SDK. test_typescript_sdk.py starts the server and scripts the model.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import Anthropic, { toFile } from "@anthropic-ai/sdk";
import type { AgentCreateParams } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type { SessionCreateParams } from "@anthropic-ai/sdk/resources/beta/sessions/sessions";

const client = new Anthropic({ maxRetries: 0 });
const api = client.beta;
const model = "claude-sonnet-4-5";

type Sent = Parameters<typeof api.sessions.events.send>[1]["events"][number];
type Streamed = Awaited<ReturnType<typeof api.sessions.events.stream>> extends AsyncIterable<infer E> ? E : never;

const message = (text: string): Sent => ({ type: "user.message", content: [{ type: "text", text }] });

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

async function newSession(tools?: AgentCreateParams["tools"], more: Partial<SessionCreateParams> = {}) {
  const agent = await api.agents.create({ name: "a", model, tools: tools ?? [{ type: "agent_toolset_20260401" }] });
  const environment = await api.environments.create({ name: randomUUID() });
  return (await api.sessions.create({ agent: agent.id, environment_id: environment.id, ...more })).id;
}

/** Sends an event, and returns what is streamed until the session is idle. */
async function turn(session: string, sent: Sent): Promise<Streamed[]> {
  const stream = await api.sessions.events.stream(session, { event_deltas: ["agent.message"] });
  await api.sessions.events.send(session, { events: [sent] });
  const events = [];
  for await (const event of stream) {
    events.push(event);
    if (event.type === "session.status_idle") return events;
  }
  assert.fail("the stream ended before the session was idle");
}

function only<T extends Streamed["type"]>(events: Streamed[], type: T) {
  const found = events.filter((event): event is Extract<Streamed, { type: T }> => event.type === type);
  assert.equal(found.length, 1, `one ${type}`);
  return found[0];
}

const answer = (events: Streamed[]) =>
  only(events, "agent.message")
    .content.map((block) => (block.type === "text" ? block.text : ""))
    .join("");

test("an agent is versioned and archived", async () => {
  const first = await api.agents.create({ name: "first", model, metadata: { team: "a" } });
  const second = await api.agents.update(first.id, { version: 1, name: "second", metadata: { team: null } });
  assert.deepEqual([second.version, second.name, second.metadata], [2, "second", {}]);
  assert.deepEqual(await api.agents.retrieve(first.id, { version: 1 }), first);
  assert.deepEqual(await all(api.agents.versions.list(first.id)), [second, first]);
  assert.ok((await api.agents.archive(first.id)).archived_at);
});

test("an environment is made, changed and deleted", async () => {
  const { id } = await api.environments.create({
    name: randomUUID(),
    config: { type: "cloud", networking: { type: "limited", allowed_hosts: ["example.com"] } },
  });
  const { config } = await api.environments.update(id, {
    config: { type: "cloud", networking: { type: "limited", allow_mcp_servers: true } },
  });
  assert.deepEqual(config.type === "cloud" && config.networking, {
    type: "limited",
    allowed_hosts: ["example.com"],
    allow_mcp_servers: true,
    allow_package_managers: false,
  });
  await api.environments.delete(id);
  await assert.rejects(api.environments.retrieve(id), Anthropic.NotFoundError);
});

test("a turn streams its text, and then the same events are listed", async () => {
  const session = await newSession();
  const events = await turn(session, message("say naïve\u2028🐎"));
  assert.equal(answer(events), "naïve\u2028🐎");
  const deltas = events.flatMap((event) => (event.type === "event_delta" ? [event.delta.content.text] : []));
  assert.equal(deltas.join(""), answer(events));
  assert.deepEqual(only(events, "session.status_idle").stop_reason, { type: "end_turn" });
  const stored = events.filter((event) => !event.type.startsWith("event_"));
  assert.deepEqual(await all(api.sessions.events.list(session, { limit: 3 })), stored);
  const messages = api.sessions.events.list(session, { types: ["user.message", "agent.message"] });
  assert.deepEqual(await all(messages), [only(events, "user.message"), only(events, "agent.message")]);
  assert.equal((await api.sessions.archive(session)).status, "terminated");
});

test("the client runs a custom tool", async () => {
  const session = await newSession([
    { type: "custom", name: "weather", description: "The weather", input_schema: { type: "object" } },
  ]);
  const asked = await turn(session, message("weather Lisbon"));
  const call = only(asked, "agent.custom_tool_use");
  assert.deepEqual(call.input, { city: "Lisbon" });
  assert.deepEqual(only(asked, "session.status_idle").stop_reason, { type: "requires_action", event_ids: [call.id] });
  const content = [{ type: "text", text: "mild" } as const];
  const answered = await turn(session, { type: "user.custom_tool_result", custom_tool_use_id: call.id, content });
  assert.equal(answer(answered), "mild");
});

for (const [result, told] of [["allow", /^42/], ["deny", /not today/]] as const) {
  test(`a call waits for approval: ${result}`, async () => {
    const session = await newSession([
      { type: "agent_toolset_20260401", default_config: { permission_policy: { type: "always_ask" } } },
    ]);
    const call = only(await turn(session, message("bash echo $((6 * 7))")), "agent.tool_use");
    assert.equal(call.evaluated_permission, "ask");
    const deny_message = result === "deny" ? "not today" : null;
    const events = await turn(session, { type: "user.tool_confirmation", tool_use_id: call.id, result, deny_message });
    assert.equal(only(events, "agent.tool_result").is_error, result === "deny");
    assert.match(answer(events), told);
  });
}

test("an upload is mounted, and an output is downloaded", async () => {
  const upload = await api.files.upload({ file: await toFile(Buffer.from("quiet"), "in.txt") });
  const session = await newSession(undefined, { resources: [{ type: "file", file_id: upload.id, mount_path: "in" }] });
  await turn(session, message("bash tr a-z A-Z < /mnt/session/uploads/in > /mnt/session/outputs/out.txt"));
  const outputs = (await all(api.files.list({ scope_id: session }))).filter((file) => file.downloadable);
  assert.deepEqual(outputs.map((file) => file.filename), ["out.txt"]);
  assert.equal(await (await api.files.download(outputs[0].id)).text(), "QUIET");
});

test("a skill keeps the paths of its files", async () => {
  const text = "---\nname: notes\ndescription: Takes notes\n---\nWrite them down.\n";
  const files = [await toFile(Buffer.from(text), "notes/SKILL.md"), await toFile(Buffer.from("x"), "notes/more/a.txt")];
  const skill = await api.skills.create({ files });
  const zip = await api.skills.versions.download(skill.latest_version_id, { skill_id: skill.id });
  assert.ok(Buffer.from(await zip.arrayBuffer()).includes("more/a.txt"));
});

test("a vault's secret is in no reply and no sandbox", async () => {
  const secret = "secret-90c1e5d7";
  const vault = await api.vaults.create({ display_name: "vault" });
  const credential = await api.vaults.credentials.create(vault.id, {
    auth: {
      type: "environment_variable",
      secret_name: "TOKEN",
      secret_value: secret,
      networking: { type: "limited", allowed_hosts: ["example.com"] },
    },
  });
  assert.deepEqual(await all(api.vaults.credentials.list(vault.id)), [credential]);
  const events = await turn(await newSession(undefined, { vault_ids: [vault.id] }), message("bash echo is:$TOKEN"));
  assert.match(answer(events), /^is:\S+/);
  assert.ok(!JSON.stringify([credential, events]).includes(secret));
});

test("lists are paged and filtered", async () => {
  const agent = await api.agents.create({ name: "paged", model });
  const environment = await api.environments.create({ name: randomUUID() });
  const made = [];
  for (let n = 0; n < 5; n++) made.push(await api.sessions.create({ agent: agent.id, environment_id: environment.id }));
  const ids = (sessions: { id: string }[]) => sessions.map((session) => session.id);
  const query = { agent_id: agent.id, limit: 2, order: "asc" } as const;
  const pages = await all((await api.sessions.list(query)).iterPages());
  assert.deepEqual(pages.map((page) => page.data.length), [2, 2, 1]);
  assert.deepEqual(ids(pages.flatMap((page) => page.data)), ids(made));
  const later = api.sessions.list({ ...query, statuses: ["idle", "running"], "created_at[gt]": made[1].created_at });
  assert.deepEqual(ids(await all(later)), ids(made.slice(2)));
  assert.deepEqual(await all(api.models.list({ limit: 7 })), (await api.models.list({ limit: 1000 })).data);
});

test("errors have the SDK's classes, a request id and the field", async () => {
  await assert.rejects(api.agents.create({ name: "", model }), (error) => {
    assert.ok(error instanceof Anthropic.BadRequestError);
    assert.match(error.message, /name: must have 1 to 256 characters/);
    assert.match(error.requestID ?? "", /^req_/);
    return true;
  });
  const agent = await api.agents.create({ name: "a", model });
  await assert.rejects(api.agents.update(agent.id, { version: 2, name: "b" }), Anthropic.ConflictError);
  await assert.rejects(api.sessions.events.stream("sesn_none"), Anthropic.NotFoundError);
  await assert.rejects(client.withOptions({ apiKey: "wrong" }).beta.agents.list(), Anthropic.AuthenticationError);
  await assert.rejects(api.tunnels.list(), /does not support tunnels/);
});
