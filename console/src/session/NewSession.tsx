import { Plus } from "lucide-react";
import { AGENT_FAULTS } from "../agents/definition";
import { ChooseOne, ChooseSome } from "../ui/Choose";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { useCreate } from "../ui/Lifecycle";
import { UPLOADS } from "../uploads/Uploads";

const BLANK = { agent: "", environment_id: "", title: "", budget: "", vault_ids: [], stores: [], files: [] };

export function budgetOf(dollars: string) {
  const amount = String(Math.round(Number(dollars) * 100));
  return dollars ? { type: "limit", max_list_cost: { amount, currency: "USD" } } : null;
}

export function NewSession({ agent }: { agent?: string }) {
  const creating = useCreate("/sessions", BLANK, ({ title, budget, stores, files, ...chosen }) => ({
    ...chosen,
    agent: agent ?? chosen.agent,
    title: title.trim() || null,
    resources: [
      ...stores.map((id) => ({ type: "memory_store", memory_store_id: id })),
      ...files.map((id) => ({ type: "file", file_id: id })),
    ],
    budget: budgetOf(budget),
  }));
  return (
    <FormButton label="New session" action="Create session" icon={Plus} look="primary" {...creating}>
      {!agent && <ChooseOne label="Agent" name="agent" list="/agents" words={AGENT_FAULTS} autoFocus />}
      <ChooseOne label="Environment" name="environment_id" list="/environments" autoFocus={Boolean(agent)} />
      <div className="columns">
        <Input label="Title" name="title" placeholder="Optional" />
        <Input label="Budget in dollars" name="budget" type="number" min="0.01" step="0.01" placeholder="No limit" />
      </div>
      <ChooseSome label="Vaults" name="vault_ids" list="/vaults" />
      <ChooseSome label="Memory stores" name="stores" list="/memory_stores" />
      <ChooseSome label="Uploads" name="files" list="/files" params={UPLOADS} />
    </FormButton>
  );
}
