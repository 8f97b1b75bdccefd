import { AGENT_FAULTS } from "../agents/definition";
import { userMessage } from "../api/entries";
import { useAll, useGet } from "../api/queries";
import type { Agent, Deployment, Stored } from "../api/types";
import { json, lines } from "../format";
import { ChooseOne, ChooseSome } from "../ui/Choose";
import { Check, Group, Input, Secret, Select, TextArea } from "../ui/Fields";
import { editing, Form } from "../ui/Form";
import { Fault } from "../ui/faults";
import { useCreate } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { UPLOADS } from "../uploads/Uploads";
import { bodyOf, fieldsOf, losesTokens, type Values, withResourceFaults } from "./fields";
import { ScheduleFields } from "./Schedule";

const OPENINGS = { message: "A message", events: "Events, as JSON" };

export function NewDeploymentPage() {
  const agent = useAll<Stored>("/agents").data?.[0]?.id ?? "";
  const environment_id = useAll<Stored>("/environments").data?.[0]?.id ?? "";
  const creating = useCreate<Values>("/deployments", { ...fieldsOf(), agent, environment_id }, bodyOf);
  return (
    <Page title="New deployment">
      <div className="card narrow">
        <Form action="Create deployment" {...creating} submit={withResourceFaults(creating.submit)}>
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
      <Form action="Save" {...form} submit={withResourceFaults(submit)}>
        {(values, edit) => (
          <>
            <Fields values={values} edit={edit} />
            {losesTokens(values, form.initial) && (
              <Group label="This change erases the tokens that were saved" name="tokens">
                <Check label="The repositories with no token above need none" name="arePublic" />
              </Group>
            )}
          </>
        )}
      </Form>
    </div>
  );
}

function Fields({ values, edit }: { values: Values; edit: (fields: Partial<Values>) => void }) {
  const newest = useGet<Agent>(`/agents/${values.agent}`, {}, { enabled: Boolean(values.agent) }).data?.version ?? 0;
  const versions = Array.from({ length: newest }, (_, index) => newest - index);
  return (
    <>
      <div className="columns">
        <Input label="Name" name="name" required />
        <Input label="Description" name="description" placeholder="Optional" />
        <ChooseOne
          label="Agent"
          name="agent"
          list="/agents"
          words={AGENT_FAULTS}
          onChange={(event) => edit({ agent: event.target.value, version: "" })}
        />
        <Select label="The agent's version" name="version" path="agent.version">
          <option value="">The newest when this is saved</option>
          {versions.map((version) => (
            <option key={version} value={version}>
              Version {version}
            </option>
          ))}
        </Select>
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
      <Input
        label="Budget of each session, in dollars"
        name="budget"
        type="number"
        min="0.01"
        step="0.01"
        placeholder="No limit"
      />
      <ChooseSome label="Vaults" name="vault_ids" list="/vaults" />
      <ChooseSome label="Memory stores" name="stores" list="/memory_stores" />
      <ChooseSome label="Uploads" name="files" list="/files" params={UPLOADS} />
      <TextArea label="Git repositories" name="repositories" className="mono" hint="One URL a line." />
      {[...new Set(lines(values.repositories))].map((url) => (
        <Secret key={url} label={`Token for ${url}`} name={`token ${url}`} placeholder="Optional" />
      ))}
    </>
  );
}
