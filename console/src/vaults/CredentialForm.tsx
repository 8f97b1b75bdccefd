import { Pencil, Plus } from "lucide-react";
import { useState } from "react";
import { post } from "../api/client";
import type { Credential } from "../api/types";
import { FormButton } from "../ui/Dialog";
import { Check, Input, Select, TextArea } from "../ui/Fields";
import type { Values } from "../ui/Form";

export const KINDS = {
  environment_variable: "Environment variable",
  static_bearer: "MCP bearer token",
  mcp_oauth: "MCP OAuth token",
};

type Auth = Credential["auth"];

/** Adds a credential, or edits one. */
export function CredentialButton({ vault, credential }: { vault: string; credential?: Credential }) {
  const submit = (values: Values) =>
    post(`/vaults/${vault}/credentials${credential ? `/${credential.id}` : ""}`, {
      display_name: values.text("label") || null,
      auth: authOf(credential?.auth.type ?? values.text("type"), values),
    });
  const button = credential
    ? ({ label: "Edit credential", icon: Pencil, look: "icon" } as const)
    : ({ label: "Add credential", icon: Plus, look: "primary" } as const);
  return (
    <FormButton {...button} action="Save" submit={submit}>
      <Fields credential={credential} />
    </FormButton>
  );
}

/** A field that is empty or disabled is left out, so an edit keeps it. */
function authOf(type: string, values: Values) {
  const given = (name: string) => values.text(name) || undefined;
  const [secret, mcp_server_url] = [given("secret"), given("url")];
  if (type === "static_bearer") return { type, mcp_server_url, token: secret };
  if (type === "mcp_oauth") {
    const client_secret = given("client_secret");
    const refresh = given("refresh_token") && {
      refresh_token: given("refresh_token"),
      token_endpoint: given("token_endpoint"),
      client_id: given("client_id"),
      token_endpoint_auth: { type: client_secret ? "client_secret_basic" : "none", client_secret },
    };
    return { type, mcp_server_url, access_token: secret, refresh };
  }
  return {
    type,
    secret_name: given("variable"),
    secret_value: secret,
    networking: values.has("anywhere")
      ? { type: "unrestricted" }
      : { type: "limited", allowed_hosts: values.lines("hosts") },
    injection_location: { header: values.has("header"), body: values.has("body") },
  };
}

function Fields({ credential }: { credential?: Credential }) {
  const auth = credential?.auth;
  const [type, setType] = useState<string>(auth?.type ?? "environment_variable");
  const fixed = { required: true, disabled: Boolean(auth) };
  const variable = auth?.type === "environment_variable" ? auth : undefined;
  const url = auth?.type === "environment_variable" ? undefined : auth?.mcp_server_url;
  return (
    <>
      <div className="columns">
        <Select label="Kind" name="type" value={type} {...fixed} onChange={(event) => setType(event.target.value)}>
          {Object.entries(KINDS).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </Select>
        <Input label="Label" name="label" placeholder="Optional" defaultValue={credential?.display_name ?? ""} />
      </div>
      {type === "environment_variable" ? (
        <Input
          key="variable"
          label="Variable"
          name="variable"
          placeholder="GITHUB_TOKEN"
          defaultValue={variable?.secret_name}
          {...fixed}
        />
      ) : (
        <Input key="url" label="MCP server's URL" name="url" type="url" defaultValue={url} {...fixed} />
      )}
      <Secret label="Secret" name="secret" required={!auth} placeholder={auth && "Leave it empty to keep it"} />
      {type === "environment_variable" && <Binding auth={variable} />}
      {type === "mcp_oauth" && !auth && (
        <div className="columns">
          <Secret label="Refresh token" name="refresh_token" placeholder="Optional" />
          <Input label="Token endpoint" name="token_endpoint" type="url" />
          <Input label="Client id" name="client_id" />
          <Secret label="Client secret" name="client_secret" placeholder="Optional" />
        </div>
      )}
    </>
  );
}

/** Marked as new, so that a password manager does not fill in the console's own key. */
function Secret(props: Parameters<typeof Input>[0]) {
  return <Input type="password" autoComplete="new-password" {...props} />;
}

function Binding({ auth }: { auth?: Extract<Auth, { type: "environment_variable" }> }) {
  const [isAnywhere, setAnywhere] = useState(auth?.networking.type === "unrestricted");
  const hosts = auth?.networking.type === "limited" ? auth.networking.allowed_hosts : [];
  return (
    <>
      <TextArea
        label="Hosts that get it"
        name="hosts"
        className="mono"
        hint="One a line."
        required
        disabled={isAnywhere}
        defaultValue={hosts.join("\n")}
      />
      <Check
        label="Any host that the environment allows"
        name="anywhere"
        checked={isAnywhere}
        onChange={(event) => setAnywhere(event.target.checked)}
      />
      <div className="row wrap loose">
        <Check label="Swap it in headers" name="header" defaultChecked={auth?.injection_location.header ?? true} />
        <Check label="Swap it in bodies" name="body" defaultChecked={auth?.injection_location.body} />
      </div>
    </>
  );
}
