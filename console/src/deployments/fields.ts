// A deployment as its form holds it, and the form as a request.

import { agentOf } from "../agents/AgentChoice";
import { isSame } from "../api/changes";
import { type Block, textOf, userMessage } from "../api/entries";
import type { Deployment } from "../api/types";
import { json } from "../format";
import { type Values as Resources, resourcesOf, rowsOf, tokenOf } from "../resources/fields";
import { budgetOf, dollarsOf } from "../ui/Budget";
import { parseList } from "../ui/faults";
import { metadataOf, pairsOf } from "../ui/Metadata";

export type Values = ReturnType<typeof fieldsOf> & Resources;

export function fieldsOf(deployment?: Deployment) {
  const { initial_events: events = [userMessage("")], resources, schedule, budget, metadata } = deployment ?? {};
  const message = textOf((events[0] as { content?: Block[] }).content ?? []);
  const isMessage = isSame(events, [userMessage(message)]);
  return {
    name: deployment?.name ?? "",
    description: deployment?.description ?? "",
    agent: deployment?.agent.id ?? "",
    version: String(deployment?.agent.version ?? ""),
    environment_id: deployment?.environment_id ?? "",
    opening: isMessage ? "message" : "events",
    message,
    events: isMessage ? "" : json(events),
    expression: schedule?.expression ?? "",
    timezone: schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
    budget: dollarsOf(budget),
    vault_ids: deployment?.vault_ids ?? [],
    resources: rowsOf(resources),
    arePublic: false,
    metadata: pairsOf(metadata),
  };
}

export function bodyOf(values: Values) {
  const expression = values.expression.trim();
  return {
    name: values.name.trim(),
    description: values.description.trim() || null,
    agent: agentOf(values),
    environment_id: values.environment_id,
    initial_events: values.opening === "message" ? [userMessage(values.message)] : parseList(values.events, "events"),
    schedule: expression ? { type: "cron", expression, timezone: values.timezone.trim() } : null,
    budget: budgetOf(values.budget),
    vault_ids: values.vault_ids,
    resources: resourcesOf(values),
    metadata: metadataOf(values.metadata),
  };
}

/** The API replaces the resources whole, and the repositories' tokens with them. */
export function losesTokens(values: Values, saved: Values) {
  const bare = values.resources.filter((row) => row.url && !values[tokenOf(row)]);
  const isAnySaved = bare.some((row) => saved.resources.some((it) => it.key === row.key || it.url === row.url));
  return isAnySaved && !isSame(resourcesOf(values), resourcesOf(saved));
}
