// What a deployment's sessions are made from. Any of it may be archived or deleted under the deployment.

import { useQueries } from "@tanstack/react-query";
import { get, isMissing } from "../api/client";
import type { Deployment, Stored } from "../api/types";
import { type Choice, nameOfChoice } from "../ui/Choose";
import { Dependents } from "../ui/Dependents";

function needsOf({ agent, environment_id, vault_ids, resources }: Deployment) {
  const need = (kind: string, list: string, id: string, href = `${list}/${id}`) => ({ kind, id, list, href });
  return [
    need("Agent", "/agents", agent.id),
    need("Environment", "/environments", environment_id),
    ...vault_ids.map((id) => need("Vault", "/vaults", id)),
    ...resources.flatMap(({ memory_store_id: store, file_id: file }) => {
      if (store) return need("Memory store", "/memory_stores", store, `/memory/${store}`);
      return file ? need("File", "/files", file, "/uploads") : [];
    }),
  ];
}

export type Need = ReturnType<typeof useNeeds>[number];

/** Each with its name, and with what `ended` it, if anything has. */
export function useNeeds(deployment: Deployment) {
  const needs = needsOf(deployment);
  const found = useQueries({
    queries: needs.map(({ list, id }) => ({
      queryKey: [`${list}/${id}`, {}],
      queryFn: () => get<Choice & Stored & { expires_at?: string | null }>(`${list}/${id}`),
    })),
  });
  return needs.map((need, index) => {
    const { data, error } = found[index] ?? {};
    const hasExpired = Date.parse(data?.expires_at ?? "") < Date.now();
    const ended = isMissing(error) ? "deleted" : data?.archived_at ? "archived" : hasExpired ? "expired" : undefined;
    return { ...need, name: data ? nameOfChoice(data) : need.id, ended };
  });
}

export function DeploymentsUsing({ id, children }: { id: string; children?: string }) {
  return (
    <Dependents path="/deployments" depends={(it: Deployment) => needsOf(it).some((need) => need.id === id)}>
      {children ?? "These deployments use it, and cannot run until you change them:"}
    </Dependents>
  );
}
