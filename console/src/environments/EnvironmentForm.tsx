import { useState } from "react";
import { type Environment, PACKAGE_MANAGERS } from "../api/types";
import { Check, Input, Select, TextArea } from "../ui/Fields";
import { Form, type Values } from "../ui/Form";

interface Props {
  environment?: Environment;
  save: (body: object) => Promise<unknown>;
}

export function EnvironmentForm({ environment, save }: Props) {
  const config = environment?.config;
  const [type, setType] = useState<string>(config?.type ?? "cloud");
  const submit = (values: Values) =>
    save({
      name: values.text("name"),
      description: values.text("description") || null,
      config: type === "cloud" ? sandboxOf(values) : { type, relayed_mcp_servers: values.lines("relayed") },
    });
  return (
    <div className="card narrow">
      <Form
        action={environment ? "Save" : "Create environment"}
        done="Saved."
        disabled={Boolean(environment?.archived_at)}
        submit={submit}
      >
        <div className="columns">
          <Input label="Name" name="name" required defaultValue={environment?.name} />
          <Select label="Tools run" value={type} disabled={!!environment} onChange={(it) => setType(it.target.value)}>
            <option value="cloud">In this server's sandboxes</option>
            <option value="self_hosted">On a worker of your own</option>
          </Select>
        </div>
        <Input
          label="Description"
          name="description"
          placeholder="Optional"
          defaultValue={environment?.description ?? ""}
        />
        {type === "cloud" ? (
          <SandboxFields config={config?.type === "cloud" ? config : undefined} />
        ) : (
          <TextArea
            label="MCP servers that the worker relays"
            name="relayed"
            className="mono"
            hint="One URL a line."
            defaultValue={config?.type === "self_hosted" ? config.relayed_mcp_servers?.join("\n") : ""}
          />
        )}
      </Form>
    </div>
  );
}

function sandboxOf(values: Values) {
  const limited = {
    type: "limited",
    allowed_hosts: values.lines("hosts"),
    allow_package_managers: values.has("registries"),
    allow_mcp_servers: values.has("mcp"),
  };
  return {
    type: "cloud",
    networking: values.text("network") === "limited" ? limited : { type: "unrestricted" },
    packages: Object.fromEntries(PACKAGE_MANAGERS.map((manager) => [manager, values.lines(manager)])),
  };
}

function SandboxFields({ config }: { config?: Extract<Environment["config"], { type: "cloud" }> }) {
  const [network, setNetwork] = useState<string>(config?.networking.type ?? "limited");
  const limits = config?.networking.type === "limited" ? config.networking : undefined;
  return (
    <>
      <Select label="Network" name="network" value={network} onChange={(event) => setNetwork(event.target.value)}>
        <option value="limited">Only the hosts below</option>
        <option value="unrestricted">Any public host</option>
      </Select>
      <div className="stack" hidden={network !== "limited"}>
        <TextArea
          label="Allowed hosts"
          name="hosts"
          className="mono"
          hint="One a line, such as api.example.com, *.example.com or 10.0.0.7."
          defaultValue={limits?.allowed_hosts.join("\n")}
        />
        <div className="row wrap loose">
          <Check label="Package registries too" name="registries" defaultChecked={limits?.allow_package_managers} />
          <Check label="The agent's MCP servers too" name="mcp" defaultChecked={limits?.allow_mcp_servers} />
        </div>
      </div>
      <fieldset className="field">
        <legend>Packages, one a line</legend>
        <div className="tools thirds">
          {PACKAGE_MANAGERS.map((name) => (
            <TextArea
              key={name}
              label={name}
              name={name}
              className="mono"
              defaultValue={config?.packages[name]?.join("\n")}
            />
          ))}
        </div>
      </fieldset>
    </>
  );
}
