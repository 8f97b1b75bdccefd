import { differences, isSame } from "../api/changes";
import { get, post } from "../api/client";
import { useDraft } from "../api/drafts";
import { useAll } from "../api/queries";
import type { Agent, AgentDefinition, Json, Skill } from "../api/types";
import { json } from "../format";
import { Diff } from "../text/Diff";
import { Segments } from "../ui/Button";
import { Check, Group, Input, Select, TextArea } from "../ui/Fields";
import { Form } from "../ui/Form";
import { Fault } from "../ui/faults";
import { useCreate } from "../ui/Lifecycle";
import { MetadataField, metadataOf, type Pair, pairsOf } from "../ui/Metadata";
import { Problem } from "../ui/States";
import { accessTo, blankAgent, definitionOf, textOf, updateFrom, withAccess } from "./definition";
import { ModelInput } from "./ModelInput";
import { parse } from "./parse";

const MODES = ["Form", "JSON"] as const;
const BUILT_IN = ["bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search"];
const ACCESS = { always_allow: "Allow", always_ask: "Ask first", auto: "Let a model judge", off: "Off" };

interface Values extends Omit<AgentDefinition, "metadata"> {
  metadata: Pair[];
  version?: number;
  /** The JSON as it was typed, with the last definition that could be read from it, and why it cannot be now. */
  typed?: { text: string; read: AgentDefinition; fault?: string };
}

interface EditorProps {
  values: Values;
  edit: (fields: Partial<Values>) => void;
}

const valuesOf = (agent: AgentDefinition) => ({ ...definitionOf(agent), metadata: pairsOf(agent.metadata) });
const definedBy = (values: Values) => definitionOf({ ...values, metadata: metadataOf(values.metadata) });

function checked(values: Values) {
  if (values.typed?.fault) throw new Fault("Nothing was saved, since the JSON cannot be read.");
  if (!values.name.trim()) throw new Fault("The agent needs a name.");
  return { ...definedBy(values), name: values.name.trim() };
}

export function NewAgentForm({ model }: { model: string }) {
  return (
    <div className="card narrow">
      <Form action="Create agent" {...useCreate<Values>("/agents", valuesOf(blankAgent(model)), checked)}>
        {(values, edit) => <Editor draft="/agents" values={values} edit={edit} />}
      </Form>
    </div>
  );
}

export function AgentForm({ agent }: { agent: Agent }) {
  const path = `/agents/${agent.id}`;
  const fieldsOf = (agent: Agent): Values => ({ ...valuesOf(agent), version: agent.version });
  return (
    <div className="card narrow">
      <Form
        action="Save as a new version"
        draft={path}
        initial={fieldsOf(agent)}
        reread={async () => fieldsOf(await get(path))}
        submit={(values, saved) =>
          post(path, { ...updateFrom(definedBy(saved), checked(values)), version: saved.version })
        }
      >
        {(values, edit) => (
          <>
            <Editor draft={path} values={values} edit={edit} />
            {textOf(agent) !== textOf(definedBy(values)) && (
              <section className="pane" aria-label="Unsaved changes">
                <header>Unsaved changes</header>
                <Diff before={textOf(agent)} after={textOf(definedBy(values))} />
              </section>
            )}
          </>
        )}
      </Form>
    </div>
  );
}

function Editor({ draft, values, edit }: EditorProps & { draft: string }) {
  const [chosen = "Form", choose] = useDraft<(typeof MODES)[number]>(`${draft} editor`);
  const fault = values.typed?.fault;
  const mode = fault ? "JSON" : chosen;
  return (
    <>
      <div className="row spread wrap">
        <Segments label="Editor" options={MODES} value={mode} onChange={(mode) => fault || choose(mode)} />
        <small>MCP servers, custom tools, teams and the harness are in the JSON.</small>
      </div>
      {mode === "Form" ? <Fields values={values} edit={edit} /> : <JsonEditor values={values} edit={edit} />}
      {fault && <Problem error={new Error(fault)} />}
    </>
  );
}

function JsonEditor({ values, edit }: EditorProps) {
  const current = definedBy(values);
  // The text gives way when the definition has changed under it, unless it is in the middle of an edit.
  const isKept = values.typed && (values.typed.fault || isSame(values.typed.read, current));
  const { text, read } = (isKept && values.typed) || { text: json(current), read: current };
  const type = (text: string) => {
    try {
      const next = parse(text);
      edit({ ...differences(valuesOf(read), valuesOf(next)), typed: { text, read: next } });
    } catch (error) {
      edit({ typed: { text, read, fault: (error as Error).message } });
    }
  };
  return (
    <TextArea
      label="Definition"
      name="typed"
      path=""
      className="mono tall"
      value={text}
      onChange={(event) => type(event.target.value)}
    />
  );
}

function Fields({ values, edit }: EditorProps) {
  const { model, tools } = values;
  return (
    <>
      <div className="columns">
        <Input label="Name" name="name" required />
        <ModelInput value={model.id} onChange={(event) => edit({ model: { ...model, id: event.target.value } })} />
      </div>
      <Input label="Description" name="description" placeholder="Optional" />
      <TextArea label="System prompt" name="system" className="roomy" />
      <Group label="Built-in tools" name="tools">
        <div className="tools">
          {BUILT_IN.map((name) => (
            <Select
              key={name}
              label={name}
              options={ACCESS}
              value={accessTo(name, tools)}
              onChange={(event) => edit({ tools: withAccess(name, event.target.value, tools) })}
            />
          ))}
        </div>
      </Group>
      <Skills values={values} edit={edit} />
      <MetadataField />
    </>
  );
}

function Skills({ values: { skills }, edit }: EditorProps) {
  const { data } = useAll<Skill>("/skills");
  if (!data || data.length + skills.length === 0) return null;
  const toggle = (skill: Json, isOn: boolean) =>
    edit({ skills: isOn ? [...skills, skill] : skills.filter((it) => it.skill_id !== skill.skill_id) });
  const gone = skills.filter((it) => !data.some(({ id }) => id === it.skill_id));
  const offered = [
    ...data.map(({ id, source, display_name }) => ({
      label: display_name,
      skill: { type: source.type, skill_id: id },
    })),
    ...gone.map((skill) => ({ label: `Deleted (${skill.skill_id})`, skill })),
  ];
  return (
    <Group label="Skills" name="skills">
      <div className="row wrap loose choices">
        {offered.map(({ label, skill }, index) => (
          <Check
            key={index}
            label={label}
            checked={skills.some((it) => it.skill_id === skill.skill_id)}
            onChange={(event) => toggle(skill, event.target.checked)}
          />
        ))}
      </div>
    </Group>
  );
}
