import { useState } from "react";
import type { AgentDefinition } from "../api/types";
import { json, outline } from "../format";
import { Diff } from "../text/Diff";
import { Segments } from "../ui/Button";
import { Input, Select, TextArea } from "../ui/Fields";
import { Form } from "../ui/Form";
import { Problem } from "../ui/States";
import { accessTo, blankAgent, withAccess } from "./definition";
import { ModelInput } from "./ModelInput";

const MODES = ["Form", "JSON"] as const;
const BUILT_IN = ["bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search"];
const ACCESS = { always_allow: "Allow", always_ask: "Ask first", auto: "Let a model judge", off: "Off" };

interface Props {
  initial: AgentDefinition;
  isNew?: boolean;
  save: (definition: AgentDefinition) => Promise<unknown>;
}

export function AgentForm({ initial, isNew, save }: Props) {
  const [draft, setDraft] = useState(initial);
  const [text, setText] = useState<string>();
  const [fault, setFault] = useState<Error>();
  const isChanged = json(draft) !== json(initial);
  const setMode = (mode: string) => !fault && setText(mode === "JSON" ? json(draft) : undefined);
  const editText = (text: string) => {
    setText(text);
    try {
      setDraft(parse(text));
      setFault(undefined);
    } catch (error) {
      setFault(error as Error);
    }
  };
  return (
    <div className="card narrow">
      <Form
        action={isNew ? "Create agent" : "Save as a new version"}
        submit={() => save(draft)}
        disabled={!isChanged || !!fault}
      >
        <div className="row spread wrap">
          <Segments label="Editor" options={MODES} value={text === undefined ? "Form" : "JSON"} onChange={setMode} />
          <small>MCP servers, custom tools, skills, teams and the harness are in the JSON.</small>
        </div>
        {text === undefined ? (
          <Fields draft={draft} change={(fields) => setDraft({ ...draft, ...fields })} />
        ) : (
          <TextArea
            label="Definition"
            className="mono tall"
            value={text}
            onChange={(it) => editText(it.target.value)}
          />
        )}
        <Problem error={fault} />
        {!isNew && isChanged && (
          <section className="pane" aria-label="Unsaved changes">
            <header>Unsaved changes</header>
            <Diff before={outline(initial).trim()} after={outline(draft).trim()} />
          </section>
        )}
      </Form>
    </div>
  );
}

/** Checks only what the form relies on. The server judges the rest. */
function parse(text: string): AgentDefinition {
  const given = JSON.parse(text);
  const model = typeof given?.model === "string" ? { id: given.model } : given?.model;
  if (typeof model?.id !== "string") throw new Error("The model must be a name, or an object with an id.");
  if (!Array.isArray(given.tools) || !given.tools.every(Boolean))
    throw new Error("The tools must be a list of objects.");
  // An update keeps a field that is left out, though the diff would show it as removed.
  return { ...blankAgent(model.id), ...given, model };
}

function Fields({ draft, change }: { draft: AgentDefinition; change: (fields: Partial<AgentDefinition>) => void }) {
  const bound = (name: "description" | "system") => ({
    value: draft[name] ?? "",
    onChange: (event: { target: { value: string } }) => change({ [name]: event.target.value || null }),
  });
  return (
    <>
      <div className="columns">
        <Input label="Name" required value={draft.name} onChange={(it) => change({ name: it.target.value })} />
        <ModelInput
          value={draft.model.id}
          onChange={(it) => change({ model: { ...draft.model, id: it.target.value } })}
        />
      </div>
      <Input label="Description" placeholder="Optional" {...bound("description")} />
      <TextArea label="System prompt" className="roomy" {...bound("system")} />
      <fieldset className="field">
        <legend>Built-in tools</legend>
        <div className="tools">
          {BUILT_IN.map((name) => (
            <Select
              key={name}
              label={name}
              value={accessTo(name, draft.tools)}
              onChange={(event) => change({ tools: withAccess(name, event.target.value, draft.tools) })}
            >
              {Object.entries(ACCESS).map(([value, text]) => (
                <option key={value} value={value}>
                  {text}
                </option>
              ))}
            </Select>
          ))}
        </div>
      </fieldset>
    </>
  );
}
