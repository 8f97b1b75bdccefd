import { changes } from "../api/changes";
import type { AgentDefinition, Tool } from "../api/types";
import { outline } from "../format";

export const TOOLSET = "agent_toolset_20260401";

/** What a form that chooses an agent and an environment says in place of the API's errors. */
export const AGENT_FAULTS = {
  allow_mcp_servers: "The environment blocks this agent's MCP servers. Check “The agent's MCP servers too” there.",
};

export function blankAgent(model: string): AgentDefinition {
  const nothing = { mcp_servers: [], skills: [], multiagent: null, harness: null, metadata: {} };
  return { name: "", description: "", model: { id: model }, system: "", tools: [{ type: TOOLSET }], ...nothing };
}

/** The fields that an edit can change. */
export function definitionOf(agent: AgentDefinition): AgentDefinition {
  const { name, description, model, system, tools, mcp_servers, skills, multiagent, harness, metadata } = agent;
  return {
    name,
    description: description ?? "",
    model,
    system: system ?? "",
    tools,
    mcp_servers,
    skills,
    multiagent,
    harness,
    metadata,
  };
}

/** For a diff. */
export const textOf = (agent?: AgentDefinition) => (agent ? outline(definitionOf(agent)).trim() : "");

/** The update that turns one definition into another. The API keeps an effort unless it is null. */
export function updateFrom(before: AgentDefinition, after: AgentDefinition) {
  const bodyOf = (agent: AgentDefinition) => ({ ...definitionOf(agent), model: { effort: null, ...agent.model } });
  return changes(bodyOf(before), bodyOf(after));
}

/** `off`, or the permission policy of a built-in tool. */
export function accessTo(name: string, tools: Tool[]) {
  const toolset = tools.find((tool) => tool.type === TOOLSET);
  const access = { ...toolset?.default_config, ...toolset?.configs?.find((config) => config.name === name) };
  return !toolset || access.enabled === false ? "off" : (access.permission_policy?.type ?? "always_allow");
}

export function withAccess(name: string, access: string, tools: Tool[]): Tool[] {
  const old = tools.find((tool) => tool.type === TOOLSET);
  const toolset = old ?? { type: TOOLSET, default_config: { enabled: false } };
  const change = access === "off" ? { enabled: false } : { enabled: true, permission_policy: { type: access } };
  const known = toolset.configs ?? [];
  const listed = known.some((config) => config.name === name) ? known : [...known, { name }];
  const changed = { ...toolset, configs: listed.map((it) => (it.name === name ? { ...it, ...change } : it)) };
  return old ? tools.map((tool) => (tool === old ? changed : tool)) : [changed, ...tools];
}
