import { type Environment, PACKAGE_MANAGERS } from "../api/types";
import { lines } from "../format";
import { Check, Group, Input, Select, TextArea } from "../ui/Fields";
import { editing, Form } from "../ui/Form";
import { useCreate } from "../ui/Lifecycle";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";

const PLACES = { cloud: "In this server's sandboxes", self_hosted: "On a worker of your own" };
const NETWORKS = { limited: "Only the hosts below", unrestricted: "Any public host" };

type Manager = (typeof PACKAGE_MANAGERS)[number];
type Values = ReturnType<typeof fieldsOf>;

const byManager = <T,>(of: (manager: Manager) => T) =>
  Object.fromEntries(PACKAGE_MANAGERS.map((manager) => [manager, of(manager)])) as Record<Manager, T>;

function fieldsOf(environment?: Environment) {
  const config = environment?.config;
  const cloud = config?.type === "cloud" ? config : undefined;
  const limits = cloud?.networking.type === "limited" ? cloud.networking : undefined;
  return {
    name: environment?.name ?? "",
    description: environment?.description ?? "",
    type: config?.type ?? "cloud",
    relayed: (config?.type === "self_hosted" && config.relayed_mcp_servers?.join("\n")) || "",
    network: cloud?.networking.type ?? "limited",
    hosts: limits?.allowed_hosts.join("\n") ?? "",
    registries: limits?.allow_package_managers ?? false,
    mcp: limits?.allow_mcp_servers ?? false,
    metadata: pairsOf(environment?.metadata),
    ...byManager((manager) => cloud?.packages[manager]?.join("\n") ?? ""),
  };
}

function bodyOf(values: Values) {
  const { type, network, registries, mcp } = values;
  const limits = { allowed_hosts: lines(values.hosts), allow_package_managers: registries, allow_mcp_servers: mcp };
  const sandbox = {
    networking: { type: network, ...(network === "limited" && limits) },
    packages: byManager((manager) => lines(values[manager])),
  };
  return {
    name: values.name.trim(),
    description: values.description.trim() || null,
    metadata: metadataOf(values.metadata),
    config: { type, ...(type === "cloud" ? sandbox : { relayed_mcp_servers: lines(values.relayed) }) },
  };
}

export function EnvironmentForm({ environment }: { environment?: Environment }) {
  const creating = useCreate("/environments", fieldsOf(), bodyOf);
  const form = environment
    ? editing(`/environments/${environment.id}`, environment, fieldsOf, bodyOf, ["config", "networking", "packages"])
    : creating;
  const isArchived = Boolean(environment?.archived_at);
  return (
    <div className="card narrow">
      <Form action={environment ? "Save" : "Create environment"} disabled={isArchived} {...form}>
        {({ type, network }) => (
          <fieldset className="stack" disabled={isArchived}>
            <div className="columns">
              <Input label="Name" name="name" required />
              <Select label="Tools run" name="type" options={PLACES} disabled={!!environment} />
            </div>
            <Input label="Description" name="description" placeholder="Optional" />
            {type === "cloud" ? (
              <SandboxFields isLimited={network === "limited"} />
            ) : (
              <TextArea
                label="MCP servers that the worker relays"
                name="relayed"
                path="config.relayed_mcp_servers"
                className="mono"
                hint="One URL a line."
              />
            )}
            {/* The API drops an environment's key whose value is empty. */}
            <MetadataField needsValues />
          </fieldset>
        )}
      </Form>
    </div>
  );
}

function SandboxFields({ isLimited }: { isLimited: boolean }) {
  return (
    <>
      <Select label="Network" name="network" path="config.networking" options={NETWORKS} />
      <div className="stack" hidden={!isLimited}>
        <TextArea
          label="Allowed hosts"
          name="hosts"
          path="config.networking.allowed_hosts"
          className="mono"
          hint="One a line, such as api.example.com, *.example.com or 10.0.0.7."
        />
        <div className="row wrap loose">
          <Check label="Package registries too" name="registries" />
          <Check label="The agent's MCP servers too" name="mcp" />
        </div>
      </div>
      <Group
        label="Packages, one a line"
        name="packages"
        path="config.packages"
        words={{ "need `networking": "With a limited network, packages need “Package registries too”." }}
      >
        <div className="tools thirds">
          {PACKAGE_MANAGERS.map((name) => (
            <TextArea key={name} label={name} name={name} path={`config.packages.${name}`} className="mono" />
          ))}
        </div>
      </Group>
    </>
  );
}
