import { Plus } from "lucide-react";
import { agentOf, ChooseAgent, ChooseVersion } from "../agents/AgentChoice";
import { ResourceFields, type Row, resourcesOf } from "../resources/fields";
import { BudgetField, budgetOf } from "../ui/Budget";
import { ChooseOne, ChooseSome } from "../ui/Choose";
import { FormButton } from "../ui/Dialog";
import { Input, MoreFields, TextArea } from "../ui/Fields";
import { parseList, parseObject } from "../ui/faults";
import { useCreate } from "../ui/Lifecycle";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";
import { Rows } from "../ui/Rows";

const EXTRA = { environment_id: "", name: "", description: "" };

const BLANK = {
  agent: "",
  version: "",
  environment_id: "",
  title: "",
  budget: "",
  vault_ids: [],
  resources: [] as Row[],
  extra_environments: [] as (typeof EXTRA)[],
  overrides: "",
  initial_events: "",
  metadata: pairsOf(),
};

function bodyOf(values: typeof BLANK) {
  const { environment_id, vault_ids, extra_environments, overrides } = values;
  const changed = overrides.trim() && { ...parseObject(overrides, "overrides"), type: "agent_with_overrides" };
  return {
    agent: { ...agentOf(values), ...changed },
    environment_id,
    title: values.title.trim() || null,
    budget: budgetOf(values.budget),
    vault_ids,
    resources: resourcesOf(values),
    extra_environments: extra_environments.map((it) => ({ ...it, description: it.description.trim() || null })),
    initial_events: parseList(values.initial_events, "initial_events"),
    metadata: metadataOf(values.metadata),
  };
}

export function NewSession({ agent }: { agent?: string }) {
  const creating = useCreate("/sessions", { ...BLANK, agent: agent ?? "" }, bodyOf);
  return (
    <FormButton
      label="New session"
      action="Create session"
      icon={Plus}
      look="primary"
      {...creating}
      draft={agent ? `/agents/${agent}/sessions` : creating.draft}
    >
      {(values) => (
        <>
          {/* With overrides, an error about the agent is about them. */}
          {!agent && <ChooseAgent path={values.overrides ? "agent.id" : "agent"} />}
          <ChooseOne label="Environment" name="environment_id" list="/environments" />
          <div className="columns">
            <Input label="Title" name="title" placeholder="Optional" />
            <BudgetField />
          </div>
          <ChooseSome label="Vaults" name="vault_ids" list="/vaults" />
          <ResourceFields />
          <MoreFields names={["version", "overrides", "initial_events", "extra_environments", "metadata"]}>
            <ChooseVersion agent={values.agent} />
            <TextArea
              label="Changes to the agent, as JSON"
              name="overrides"
              path={values.overrides ? "agent" : "overrides"}
              className="mono"
              placeholder='{"system": "Be brief."}'
              hint="For this session alone: model, system, tools, mcp_servers, skills and harness."
            />
            <TextArea label="First events, as JSON" name="initial_events" className="mono" placeholder="[]" />
            <Rows label="Other environments" name="extra_environments" adds={{ "Add an environment": () => EXTRA }}>
              {(at) => (
                <>
                  <ChooseOne label="Other environment" name={at("environment_id")} list="/environments" />
                  <Input label="Its name for the agent" name={at("name")} required />
                  <Input label="Description" name={at("description")} placeholder="Optional" />
                </>
              )}
            </Rows>
            <MetadataField />
          </MoreFields>
        </>
      )}
    </FormButton>
  );
}
