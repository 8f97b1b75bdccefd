import { FoldVertical, Pencil } from "lucide-react";
import { post } from "../api/client";
import type { Session } from "../api/types";
import { json } from "../format";
import { BudgetField, budgetOf, dollarsOf } from "../ui/Budget";
import { FormButton } from "../ui/Dialog";
import { Input, MoreFields, TextArea } from "../ui/Fields";
import { editing } from "../ui/Form";
import { parseObject } from "../ui/faults";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";

function fieldsOf({ title, budget, metadata, agent: { model, tools, mcp_servers } }: Session) {
  const agent = json({ model, tools, mcp_servers });
  return { title: title ?? "", budget: dollarsOf(budget), metadata: pairsOf(metadata), agent };
}

function bodyOf({ title, budget, metadata, agent }: ReturnType<typeof fieldsOf>) {
  return {
    title: title.trim() || null,
    budget: budgetOf(budget),
    metadata: metadataOf(metadata),
    // The API would keep a list that is left out.
    agent: { tools: [], mcp_servers: [], ...parseObject(agent, "agent") },
  };
}

export function EditSession({ session }: { session: Session }) {
  const form = editing(`/sessions/${session.id}`, session, fieldsOf, bodyOf, ["agent"]);
  return (
    <FormButton label="Edit session" action="Save" icon={Pencil} look="icon" {...form}>
      <Input label="Title" name="title" />
      {session.budget && <BudgetField />}
      <MetadataField />
      <MoreFields>
        <TextArea label="Model, tools and MCP servers, as JSON" name="agent" className="mono" required />
      </MoreFields>
    </FormButton>
  );
}

export function CompactSession({ path }: { path: string }) {
  const submit = () => post(`${path}/compact`);
  return (
    <FormButton label="Compact session" action="Compact" icon={FoldVertical} look="icon" submit={submit}>
      <p>The model goes on from a summary of the conversation so far. The transcript stays whole.</p>
    </FormButton>
  );
}
