import { use } from "react";
import { useGet } from "../api/queries";
import type { Agent } from "../api/types";
import { ChooseOne } from "../ui/Choose";
import { Select } from "../ui/Fields";
import { FormContext } from "../ui/Form";
import { AGENT_FAULTS } from "./definition";

export function ChooseAgent({ path }: { path?: string }) {
  const form = use(FormContext);
  return (
    <ChooseOne
      label="Agent"
      name="agent"
      list="/agents"
      words={AGENT_FAULTS}
      path={path}
      onChange={(event) => form?.edit({ agent: event.target.value, version: "" })}
    />
  );
}

export function ChooseVersion({ agent }: { agent: string }) {
  const newest = useGet<Agent>(`/agents/${agent}`, {}, { enabled: Boolean(agent) }).data?.version ?? 0;
  return (
    <Select label="The agent's version" name="version" path="agent.version">
      <option value="">The newest when this is saved</option>
      {Array.from({ length: newest }, (_, index) => newest - index).map((version) => (
        <option key={version} value={version}>
          Version {version}
        </option>
      ))}
    </Select>
  );
}

export function agentOf({ agent, version }: { agent: string; version: string }) {
  return { type: "agent", id: agent, version: Number(version) || undefined };
}
