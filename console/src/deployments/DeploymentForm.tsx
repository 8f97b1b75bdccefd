import { ChooseAgent, ChooseVersion } from "../agents/AgentChoice";
import { userMessage } from "../api/entries";
import { useAll } from "../api/queries";
import type { Deployment, Stored } from "../api/types";
import { json } from "../format";
import { ResourceFields } from "../resources/fields";
import { BudgetField } from "../ui/Budget";
import { ChooseOne, ChooseSome } from "../ui/Choose";
import { Check, Group, Input, Select, TextArea } from "../ui/Fields";
import { editing, Form } from "../ui/Form";
import { Fault } from "../ui/faults";
import { useCreate } from "../ui/Lifecycle";
import { MetadataField } from "../ui/Metadata";
import { Page } from "../ui/Page";
import { bodyOf, fieldsOf, losesTokens, type Values } from "./fields";
import { ScheduleFields } from "./Schedule";

const OPENINGS = { message: "A message", events: "Events, as JSON" };

export function NewDeploymentPage() {
  const agent = useAll<Stored>("/agents").data?.[0]?.id ?? "";
  const environment_id = useAll<Stored>("/environments").data?.[0]?.id ?? "";
  const creating = useCreate<Values>("/deployments", { ...fieldsOf(), agent, environment_id }, bodyOf);
  return (
    <Page title="New deployment">
      <div className="card narrow">
        <Form action="Create deployment" {...creating}>
          {(values, edit) => <Fields values={values} edit={edit} />}
        </Form>
      </div>
    </Page>
  );
}

export function DeploymentForm({ deployment }: { deployment: Deployment }) {
  const form = editing<Deployment, Values>(`/deployments/${deployment.id}`, deployment, fieldsOf, bodyOf);
  const submit = (values: Values, saved: Values) => {
    if (losesTokens(values, saved) && !values.arePublic)
      throw new Fault("Give the repositories' tokens again, or say that they need none.", "tokens");
    return form.submit(values, saved);
  };
  return (
    <div className="card narrow">
      <Form action="Save" {...form} submit={submit}>
        {(values, edit) => <Fields values={values} edit={edit} saved={form.initial} />}
      </Form>
    </div>
  );
}

interface Props {
  values: Values;
  edit: (fields: Partial<Values>) => void;
  saved?: Values;
}

function Fields({ values, edit, saved }: Props) {
  return (
    <>
      <div className="columns">
        <Input label="Name" name="name" required />
        <Input label="Description" name="description" placeholder="Optional" />
        <ChooseAgent />
        <ChooseVersion agent={values.agent} />
        <ChooseOne label="Environment" name="environment_id" list="/environments" />
        <Select
          label="Each session begins with"
          name="opening"
          options={OPENINGS}
          onChange={(event) =>
            edit({ opening: event.target.value, events: values.events || json([userMessage(values.message)]) })
          }
        />
      </div>
      {values.opening === "message" ? (
        <TextArea label="Message" name="message" path="initial_events" required />
      ) : (
        <TextArea label="Events" name="events" path="initial_events" className="mono" required />
      )}
      <ScheduleFields expression={values.expression} timezone={values.timezone} />
      <BudgetField label="Budget of each session, in dollars" />
      <ChooseSome label="Vaults" name="vault_ids" list="/vaults" />
      <ResourceFields />
      {saved && losesTokens(values, saved) && (
        <Group label="This change erases the tokens that were saved" name="tokens">
          <Check label="The repositories with no token above need none" name="arePublic" />
        </Group>
      )}
      <MetadataField />
    </>
  );
}
