import { Plus } from "lucide-react";
import { Link, useLocation } from "wouter";
import { post } from "../api/client";
import { useAll } from "../api/queries";
import type { Agent, Environment, MemoryStore, Session, Vault } from "../api/types";
import { FormButton } from "../ui/Dialog";
import { Check, Input, Select } from "../ui/Fields";
import type { Values } from "../ui/Form";
import { Loaded } from "../ui/States";

export function budgetOf(dollars: string) {
  const amount = String(Math.round(Number(dollars) * 100));
  return dollars ? { type: "limit", max_list_cost: { amount, currency: "USD" } } : null;
}

export function NewSession({ agent }: { agent?: string }) {
  const [, navigate] = useLocation();
  const submit = async (values: Values) => {
    const session = await post<Session>("/sessions", {
      agent: agent ?? values.text("agent"),
      environment_id: values.text("environment"),
      title: values.text("title") || null,
      vault_ids: values.all("vault"),
      resources: values.all("memory").map((id) => ({ type: "memory_store", memory_store_id: id })),
      budget: budgetOf(values.text("budget")),
    });
    navigate(`/sessions/${session.id}`);
  };
  return (
    <FormButton label="New session" action="Create session" icon={Plus} look="primary" submit={submit}>
      {!agent && <One label="Agent" name="agent" path="/agents" autoFocus />}
      <One label="Environment" name="environment" path="/environments" autoFocus={Boolean(agent)} />
      <div className="columns">
        <Input label="Title" name="title" placeholder="Optional" />
        <Input label="Budget in dollars" name="budget" type="number" min="0.01" step="0.01" placeholder="No limit" />
      </div>
      <Some label="Vaults" name="vault" path="/vaults" />
      <Some label="Memory stores" name="memory" path="/memory_stores" />
    </FormButton>
  );
}

interface Props {
  label: string;
  name: string;
  path: string;
}

function One({ path, ...select }: Props & { autoFocus: boolean }) {
  const make = <Link href={`${path}/new`}>There is none yet. Create one.</Link>;
  return (
    <Loaded query={useAll<Agent | Environment>(path)}>
      {(items) => (
        <Select {...select} required hint={!items.length && make}>
          {items.map((item) => (
            <option key={item.id} value={item.id}>
              {item.name}
            </option>
          ))}
        </Select>
      )}
    </Loaded>
  );
}

function Some({ label, name, path }: Props) {
  const { data } = useAll<Vault | MemoryStore>(path);
  if (!data?.length) return null;
  return (
    <fieldset className="field">
      <legend>{label}</legend>
      <div className="row wrap loose">
        {data.map((item) => (
          <Check key={item.id} name={name} value={item.id} label={"name" in item ? item.name : item.display_name} />
        ))}
      </div>
    </fieldset>
  );
}
