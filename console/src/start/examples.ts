import { agentBody, environmentBody, type Plan } from "./plan";

export const LANGUAGES = ["Python", "TypeScript"] as const;
export type Language = (typeof LANGUAGES)[number];

const WIDTH = 56;

/** The code that does what the first so many `steps` do. */
export function example(language: Language, plan: Plan, steps: number) {
  return (language === "Python" ? python : typescript)(plan)
    .slice(0, steps + 1)
    .join("\n\n");
}

function python(plan: Plan) {
  const named = (body: object) =>
    Object.entries(body)
      .map(([name, value]) => `    ${name}=${literal(value, "Python", "    ")},\n`)
      .join("");
  return [
    `# pip install anthropic
import os
import anthropic

client = anthropic.Anthropic(
    base_url="${location.origin}",
    api_key=os.environ["REINSMAN_API_KEY"],
)
api = client.beta`,
    `# 1. The agent\nagent = api.agents.create(\n${named(agentBody(plan))})`,
    `# 2. Its environment\nenvironment = api.environments.create(\n${named(environmentBody(plan))})`,
    `# 3. A session, and a task
session = api.sessions.create(
    agent=agent.id, environment_id=environment.id
)
text = ${JSON.stringify(plan.message)}
with api.sessions.events.stream(session.id) as stream:
    api.sessions.events.send(session.id, events=[{
        "type": "user.message",
        "content": [{"type": "text", "text": text}],
    }])
    for event in stream:
        if event.type == "agent.message":
            print(event.content[0].text)
        if event.type == "session.status_idle":
            break`,
  ];
}

function typescript(plan: Plan) {
  const object = (body: object) => literal(body, "TypeScript", "");
  return [
    `// npm install @anthropic-ai/sdk
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({
  baseURL: "${location.origin}",
  apiKey: process.env.REINSMAN_API_KEY,
});
const api = client.beta;`,
    `// 1. The agent\nconst agent = await api.agents.create(${object(agentBody(plan))});`,
    `// 2. Its environment\nconst environment = await api.environments.create(${object(environmentBody(plan))});`,
    `// 3. A session, and a task
const session = await api.sessions.create({
  agent: agent.id,
  environment_id: environment.id,
});
const text = ${JSON.stringify(plan.message)};
const stream = await api.sessions.events.stream(session.id);
await api.sessions.events.send(session.id, {
  events: [{ type: "user.message", content: [{ type: "text", text }] }],
});
for await (const event of stream) {
  if (event.type === "agent.message") console.log(event.content);
  if (event.type === "session.status_idle") break;
}`,
  ];
}

function literal(value: unknown, language: Language, indent: string): string {
  const isPython = language === "Python";
  if (value === true && isPython) return "True";
  if (!value || typeof value !== "object") return JSON.stringify(value);
  const inner = indent + (isPython ? "    " : "  ");
  const isList = Array.isArray(value);
  const key = (name: string) => (isList ? "" : isPython ? `"${name}": ` : `${name}: `);
  const items = Object.entries(value).map(([name, item]) => key(name) + literal(item, language, inner));
  const [open, close] = isList ? "[]" : "{}";
  const space = isList || isPython ? "" : " ";
  const line = `${open}${space}${items.join(", ")}${space}${close}`;
  if (indent.length + line.length <= WIDTH) return line;
  return `${open}\n${items.map((item) => `${inner}${item},\n`).join("")}${indent}${close}`;
}
