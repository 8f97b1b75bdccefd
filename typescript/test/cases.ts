// tests/test_bindings.py compiles these against the installed package, and runs them with a model that obeys `does`.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Agent, type AgentOptions, tool } from "reinsman";
import { z } from "zod";

const does = (...calls: [string, object][]) => `do ${JSON.stringify(calls)}`;

function agent(options: AgentOptions = {}): [Agent, string] {
  const directory = mkdtempSync("work-");
  return [new Agent({ directory, ...options }), directory];
}

test("functions are tools, and their faults go to the model", async () => {
  const input = z.object({ a: z.number().refine((a) => a !== 13, "unlucky"), b: z.number().default(1) });
  const add = tool(async ({ a, b }) => ({ sum: a + b }), { name: "add", input });
  const half = () => "😀".slice(0, 1);
  const fail = () => assert.fail("no luck");
  const prompt = does(["add", { a: 2 }], ["add", { a: "x" }], ["add", { a: 13 }], ["half", {}], ["fail", {}]);
  const answer = await agent({ tools: [add, half, fail] })[0].run(prompt);
  assert.match(answer.text, /^\{"sum":3\}\|.*input\/a.*\|.*a: unlucky\|\ufffd\|.*no luck$/);
});

test("a typed result is parsed, or refused", async () => {
  const output = z.object({ size: z.string().transform(Number) }).refine(({ size }) => size > 0, "too small");
  const submit = (size: unknown): [string, object] => ["submit_result", { result: { size } }];
  const [it] = agent();
  const size: number = (await it.run(does(submit([1]), submit("2")), { output })).output.size;
  assert.equal(size, 2);
  await assert.rejects(it.run(does(submit("0")), { output }), { kind: "no_result", message: /too small/ });
  assert.deepEqual((await it.run(does(submit(3)), { output: { type: "object" } })).output, { size: 3 });
});

test("only true approves, and an approver that throws cancels", async () => {
  const verdicts = [true, "not today"];
  const pay = tool(() => "paid", { name: "pay", needsApproval: true });
  const [it] = agent({ tools: [pay], approve: async () => verdicts.shift() ?? assert.fail("nobody is in") });
  assert.match((await it.run(does(["pay", {}], ["pay", {}]))).text, /^paid\|.*not today/);
  await assert.rejects(it.run(does(["pay", {}])), /nobody is in/);
  assert.equal((await it.run("hello")).stop, "done");
});

test("a signal cancels the turn and its tool", async () => {
  const controller = new AbortController();
  let signal: AbortSignal | undefined;
  const wait = tool(
    (_, given) => {
      signal = given;
      controller.abort();
      return new Promise(() => {});
    },
    { name: "wait", input: z.object({}) },
  );
  const answer = await agent({ tools: [wait] })[0].run(does(["wait", {}]), { signal: controller.signal });
  assert.deepEqual([answer.stop, signal?.aborted], ["cancelled", true]);
});

test("leaving a stream cancels, and its call does not run", async () => {
  let calls = 0;
  const count = () => ++calls;
  const [it] = agent({ tools: [count] });
  for await (const event of it.stream(does(["count", {}]))) if (event.type === "call") break;
  assert.deepEqual([(await it.run("hello")).stop, calls], ["done", 0]);
});

test("a message joins the turn under way", async () => {
  const steer = async (): Promise<boolean> => it.steer("say steered");
  const [it] = agent({ tools: [steer] });
  assert.equal((await it.run(does(["steer", {}]))).text, "steered");
  assert.equal(await it.steer("late"), false);
});

test("another agent resumes, undoes and redoes", async () => {
  const [first, directory] = agent({ config: { harness: { pause_after: ["model"] } } });
  const paused = await first.run(does(["bash", { command: "echo new > file" }]));
  assert.deepEqual([paused.stop, paused.session_id], ["paused", await first.sessionId()]);
  await first.close();
  await assert.rejects(first.run("more"), { kind: "session", message: "the agent is closed" });
  const second = new Agent({ session: paused.session_id });
  assert.equal((await second.resume()).stop, "done");
  assert.deepEqual((await second.undo()).changes, [{ kind: "removed", path: "file" }]);
  assert.ok(!existsSync(`${directory}/file`));
  await second.redo();
  assert.equal(readFileSync(`${directory}/file`, "utf8"), "new\n");
});

test("images are paths or bytes", async () => {
  const bytes = Buffer.from(process.env.PNG ?? "", "base64");
  writeFileSync("a.png", bytes);
  assert.equal((await agent()[0].run("count images", { images: ["a.png", bytes] })).text, "2");
});

test("wrong settings are named", async () => {
  await assert.rejects(agent({ config: { harnes: {} } })[0].run("go"), { kind: "invalid", message: /harnes/ });
  assert.throws(() => agent({ config: { harness: { limits: { cost: Number.NaN } } } }), /cost: .*NaN/);
  // @ts-expect-error
  assert.throws(() => tool(() => 1, { needs_approval: true }), /unknown option `needs_approval`/);
  // @ts-expect-error
  assert.throws(() => agent({ tools: [(city: string) => city] }), /needs a schema/);
});
