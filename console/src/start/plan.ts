import { TOOLSET } from "../agents/definition";

/** What the three steps ask. */
export interface Plan {
  name: string;
  model: string;
  system: string;
  environment: string;
  network: string;
  message: string;
}

export const NETWORKS: Record<string, { text: string; networking: object }> = {
  registries: { text: "Only package registries", networking: { type: "limited", allow_package_managers: true } },
  none: { text: "None", networking: { type: "limited" } },
  any: { text: "Any public host", networking: { type: "unrestricted" } },
};

// The console sends these bodies, and its examples print them, so the two cannot differ.

export function agentBody({ name, model, system }: Plan) {
  return { name: name.trim(), model: model.trim(), system, tools: [{ type: TOOLSET }] };
}

export function environmentBody({ environment, network }: Plan) {
  return { name: environment.trim(), config: { type: "cloud", networking: NETWORKS[network]?.networking } };
}

/** No two environments share a name. */
export function freeName(taken: { name: string }[]) {
  for (let number = 1; ; number++) {
    const name = number === 1 ? "sandbox" : `sandbox-${number}`;
    if (!taken.some((it) => it.name === name)) return name;
  }
}
