// A deployment as its form holds it, and the form as a request.

import { isSame } from "../api/changes";
import { type Block, textOf, userMessage } from "../api/entries";
import type { Deployment, Resource } from "../api/types";
import { capital, json, lines } from "../format";
import { budgetOf } from "../session/NewSession";
import { Fault } from "../ui/faults";

export type Values = ReturnType<typeof fieldsOf> & { [token: `token ${string}`]: string | undefined };

export function fieldsOf(deployment?: Deployment) {
  const { initial_events: events = [userMessage("")], resources = [], schedule, budget } = deployment ?? {};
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
    budget: budget ? String(Number(budget.max_list_cost.amount) / 100) : "",
    vault_ids: deployment?.vault_ids ?? [],
    stores: resources.flatMap((it) => it.memory_store_id ?? []),
    files: resources.flatMap((it) => it.file_id ?? []),
    repositories: resources.flatMap((it) => it.url ?? []).join("\n"),
    arePublic: false,
    /** As they are saved, with the settings that the form has no field for. */
    resources,
  };
}

export function bodyOf(values: Values) {
  const expression = values.expression.trim();
  return {
    name: values.name.trim(),
    description: values.description.trim() || null,
    agent: { type: "agent", id: values.agent, version: Number(values.version) || undefined },
    environment_id: values.environment_id,
    initial_events: values.opening === "message" ? [userMessage(values.message)] : parseEvents(values.events),
    schedule: expression ? { type: "cron", expression, timezone: values.timezone.trim() } : null,
    budget: budgetOf(values.budget),
    vault_ids: values.vault_ids,
    resources: resourcesOf(values),
  };
}

function parseEvents(text: string) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Fault((error as Error).message, "events");
  }
}

function resourcesOf(values: Values) {
  const chosen: Resource[] = [
    ...values.stores.map((memory_store_id) => ({ type: "memory_store", memory_store_id })),
    ...values.files.map((file_id) => ({ type: "file", file_id })),
    ...lines(values.repositories).map((url) => ({ type: "github_repository", url })),
  ];
  const keyOf = (it: Resource) => it.memory_store_id ?? it.file_id ?? it.url;
  const isIn = (list: Resource[], it: Resource) => list.some((other) => keyOf(other) === keyOf(it));
  return [
    ...values.resources.filter((it) => isIn(chosen, it)),
    ...chosen.filter((it) => !isIn(values.resources, it)),
  ].map((it) => ({ ...it, authorization_token: values[`token ${it.url}`] || undefined }));
}

/** The API replaces the resources whole, and the repositories' tokens with them. */
export function losesTokens(values: Values, saved: Values) {
  const isKeptBare = (url: string) => lines(saved.repositories).includes(url) && !values[`token ${url}`];
  return !isSame(resourcesOf(values), resourcesOf(saved)) && lines(values.repositories).some(isKeptBare);
}

/** The API has one list of resources, and the form a field for each kind. */
export function withResourceFaults(submit: (values: Values, saved: Values) => Promise<unknown>) {
  return (values: Values, saved: Values) =>
    submit(values, saved).catch((error: Error) => {
      const [, index, key, problem = ""] = /^resources\[(\d+)]\.?(\w*)\S*: (.*)$/s.exec(error.message) ?? [];
      const { url, file_id, memory_store_id } = resourcesOf(values)[Number(index)] ?? {};
      const text = problem.replace("in `authorization_token`", "below");
      if (url) throw new Fault(`“${url}”: ${text}.`, key === "authorization_token" ? `token ${url}` : "repositories");
      throw file_id || memory_store_id ? new Fault(`${capital(text)}.`, file_id ? "files" : "stores") : error;
    });
}
