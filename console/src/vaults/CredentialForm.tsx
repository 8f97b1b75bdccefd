import { Pencil, Plus } from "lucide-react";
import { changes } from "../api/changes";
import { post } from "../api/client";
import type { Credential } from "../api/types";
import { lines } from "../format";
import { FormButton } from "../ui/Dialog";
import { Check, Group, Input, Secret, Select, TextArea } from "../ui/Fields";
import { editing } from "../ui/Form";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";

export const KINDS = {
  environment_variable: "Environment variable",
  static_bearer: "MCP bearer token",
  mcp_oauth: "MCP OAuth token",
};

const SECRET_FIELDS = { environment_variable: "secret_value", static_bearer: "token", mcp_oauth: "access_token" };
const CLIENT_AUTHS = {
  none: "It has no secret",
  client_secret_basic: "A secret, in a header",
  client_secret_post: "A secret, in the body",
};
const KEPT = "Leave it empty to keep it";

type Values = ReturnType<typeof fieldsOf>;

export function nameOf({ display_name, auth }: Credential) {
  if (auth.type !== "environment_variable") return display_name || auth.mcp_server_url;
  return display_name ? `${display_name} (${auth.secret_name})` : auth.secret_name;
}

/** As a `datetime-local` input holds it. */
function localTime(at: string) {
  const time = new Date(at);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function fieldsOf(credential?: Credential) {
  const auth = credential?.auth;
  const variable = auth?.type === "environment_variable" ? auth : undefined;
  const server = auth?.type === "environment_variable" ? undefined : auth;
  return {
    type: auth?.type ?? "environment_variable",
    label: credential?.display_name ?? "",
    secret: "",
    variable: variable?.secret_name ?? "",
    hosts: variable?.networking.type === "limited" ? variable.networking.allowed_hosts.join("\n") : "",
    anywhere: variable?.networking.type === "unrestricted",
    header: variable?.injection_location.header ?? true,
    body: variable?.injection_location.body ?? false,
    url: server?.mcp_server_url ?? "",
    refreshToken: "",
    endpoint: server?.refresh?.token_endpoint ?? "",
    client: server?.refresh?.client_id ?? "",
    clientAuth: server?.refresh?.token_endpoint_auth.type ?? "none",
    clientSecret: "",
    scope: server?.refresh?.scope ?? "",
    resource: server?.refresh?.resource ?? "",
    expiry: server?.expires_at ? localTime(server.expires_at) : "",
    metadata: pairsOf(credential?.metadata),
  };
}

const refreshes = (it: Values) =>
  Boolean(it.refreshToken || it.endpoint || it.client || it.scope || it.resource || it.clientAuth !== "none");

/** The API takes another client only whole, so that no stored secret goes to a new endpoint. */
const isNewClient = (values: Values, saved?: Values) =>
  !saved?.endpoint ||
  (["endpoint", "client", "clientAuth", "resource"] as const).some((it) => values[it].trim() !== saved[it]);

/** A secret that is empty is left out, so an edit keeps it. */
function bodyOf(values: Values) {
  const { type, clientAuth, header, body } = values;
  const refresh = {
    refresh_token: values.refreshToken || undefined,
    token_endpoint: values.endpoint.trim(),
    client_id: values.client.trim(),
    token_endpoint_auth: {
      type: clientAuth,
      client_secret: (clientAuth !== "none" && values.clientSecret) || undefined,
    },
    scope: values.scope.trim(),
    resource: values.resource.trim() || undefined,
  };
  const mcp_server_url = values.url.trim();
  const expires_at = values.expiry ? new Date(values.expiry).toISOString() : null;
  const rest = {
    static_bearer: { mcp_server_url },
    mcp_oauth: { mcp_server_url, expires_at, refresh: refreshes(values) ? refresh : undefined },
    environment_variable: {
      secret_name: values.variable.trim(),
      networking: values.anywhere ? { type: "unrestricted" } : { type: "limited", allowed_hosts: lines(values.hosts) },
      injection_location: { header, body },
    },
  };
  const auth = { type, [SECRET_FIELDS[type]]: values.secret || undefined, ...rest[type] };
  return { display_name: values.label.trim() || null, auth, metadata: metadataOf(values.metadata) };
}

export function AddCredential({ vault }: { vault: string }) {
  const path = `/vaults/${vault}/credentials`;
  const form = { draft: path, initial: fieldsOf(), submit: (values: Values) => post(path, bodyOf(values)) };
  return (
    <FormButton label="Add credential" icon={Plus} look="primary" action="Save" {...form}>
      {(values) => <Fields values={values} />}
    </FormButton>
  );
}

export function EditCredential({ path, credential }: { path: string; credential: Credential }) {
  const form = editing(path, credential, fieldsOf, bodyOf);
  const submit = (values: Values, saved: Values) => {
    const patches = ["auth", "injection_location", ...(isNewClient(values, saved) ? [] : ["refresh"])];
    return post(path, changes(bodyOf(saved), bodyOf(values), patches));
  };
  const title = `Edit ${nameOf(credential)}`;
  return (
    <FormButton label="Edit credential" title={title} icon={Pencil} look="icon" action="Save" {...form} submit={submit}>
      {(values) => <Fields values={values} saved={form.initial} />}
    </FormButton>
  );
}

interface Props {
  values: Values;
  saved?: Values;
}

function Fields({ values, saved }: Props) {
  const { type } = values;
  const fixed = { required: true, disabled: Boolean(saved) };
  const words = { "already has it": "Another credential in this vault already has it." };
  return (
    <>
      <div className="columns">
        <Select label="Kind" name="type" options={KINDS} {...fixed} />
        <Input label="Label" name="label" path="display_name" placeholder="Optional" />
      </div>
      {type === "environment_variable" ? (
        <Input
          label="Variable"
          name="variable"
          path="auth.secret_name"
          placeholder="GITHUB_TOKEN"
          {...{ words }}
          {...fixed}
        />
      ) : (
        <Input label="MCP server's URL" name="url" path="auth.mcp_server_url" type="url" {...{ words }} {...fixed} />
      )}
      <Secret label="Secret" name="secret" path={`auth.${SECRET_FIELDS[type]}`} {...secret(!saved)} />
      {type === "environment_variable" && <Binding isAnywhere={values.anywhere} />}
      {type === "mcp_oauth" && <Refresh values={values} saved={saved} />}
      <MetadataField />
    </>
  );
}

const secret = (required: boolean) => ({ required, placeholder: required ? undefined : KEPT });

function Refresh({ values, saved }: Props) {
  const required = refreshes(values) || Boolean(saved?.endpoint);
  const isNew = isNewClient(values, saved);
  const token = required ? secret(isNew) : { placeholder: "Optional" };
  return (
    <div className="columns">
      <Input label="Secret expires" name="expiry" path="auth.expires_at" type="datetime-local" max="9999-12-31T23:59" />
      <Secret label="Refresh token" name="refreshToken" path="auth.refresh.refresh_token" {...token} />
      <Input label="Token endpoint" name="endpoint" path="auth.refresh.token_endpoint" type="url" required={required} />
      <Input label="Client id" name="client" path="auth.refresh.client_id" required={required} />
      <Input label="Scope" name="scope" path="auth.refresh.scope" placeholder="Optional" />
      <Input label="Resource" name="resource" path="auth.refresh.resource" placeholder="Optional" />
      <Select label="The client's proof" name="clientAuth" options={CLIENT_AUTHS} />
      {values.clientAuth !== "none" && (
        <Secret label="Client secret" name="clientSecret" path="auth.refresh.token_endpoint_auth" {...secret(isNew)} />
      )}
    </div>
  );
}

function Binding({ isAnywhere }: { isAnywhere: boolean }) {
  return (
    <>
      <TextArea
        label="Hosts that get it"
        name="hosts"
        path="auth.networking.allowed_hosts"
        className="mono"
        hint="One a line."
        required
        disabled={isAnywhere}
      />
      <Check label="Any host that the environment allows" name="anywhere" />
      <Group
        label="Where it goes"
        name="location"
        path="auth.injection_location"
        words={{ "": "Choose at least one." }}
      >
        <div className="row wrap loose">
          <Check label="Swap it in headers" name="header" />
          <Check label="Swap it in bodies" name="body" />
        </div>
      </Group>
    </>
  );
}
