import { isObject } from "../api/changes";
import type { AgentDefinition } from "../api/types";
import { blankAgent } from "./definition";

const isText = (value: unknown) => typeof value === "string";
const isList = (value: unknown) => Array.isArray(value) && value.every(isObject);

/** Reads a definition's JSON. It checks only what the form relies on, and the server judges the rest. */
export function parse(text: string): AgentDefinition {
  const given = JSON.parse(text);
  need(isObject(given), "The definition must be an object.");
  const model = isText(given.model) ? { id: given.model } : given.model;
  need(isText(model?.id), "The model must be a name, or an object with an id.");
  // An update keeps a field that is left out, though the diff would show it as removed.
  const blank = { ...blankAgent(model.id), tools: [] };
  for (const name of Object.keys(given)) need(name in blank, `An agent has no field “${name}” that can be set.`);
  const present = Object.entries(given).filter(([, value]) => value !== null);
  const agent: AgentDefinition = { ...blank, ...Object.fromEntries(present), model };
  for (const name of ["name", "description", "system"] as const) need(isText(agent[name]), `${name} must be a text.`);
  for (const name of ["tools", "mcp_servers", "skills"] as const)
    need(isList(agent[name]), `${name} must be a list of objects.`);
  for (const [index, { configs }] of agent.tools.entries())
    need(isList(configs ?? []), `tools[${index}].configs must be a list of objects.`);
  need(isObject(agent.metadata), "metadata must be an object.");
  return agent;
}

function need(holds: boolean, otherwise: string) {
  if (!holds) throw new Error(otherwise);
}
