import { KeyRound, Pencil } from "lucide-react";
import { post } from "../api/client";
import { useGet, useList } from "../api/queries";
import type { Credential, Vault } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import type { Values } from "../ui/Form";
import { ArchiveButton, DeleteButton } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { CredentialButton, KINDS } from "./CredentialForm";

export function VaultPage({ id }: { id: string }) {
  const path = `/vaults/${id}`;
  const credentials = useList<Credential>(`${path}/credentials`);
  const rename = (values: Values) => post(path, { display_name: values.text("name") });
  const columns: Column<Credential>[] = [
    { name: "Credential", cell: (it) => <Named name={nameOf(it)} detail={KINDS[it.auth.type]} /> },
    { name: "Sent to", cell: destination },
    { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
    {
      name: "Actions",
      isNumber: true,
      cell: (it) => (
        <>
          <CredentialButton vault={id} credential={it} />
          <DeleteButton path={`${path}/credentials/${it.id}`} noun="credential">
            The secret is erased, and running sessions lose it at once.
          </DeleteButton>
        </>
      ),
    },
  ];
  const empty = (
    <Empty icon={KeyRound} title="No credentials">
      <p>Once a secret is saved, it can be replaced but never read.</p>
    </Empty>
  );
  return (
    <Loaded query={useGet<Vault>(path)}>
      {(vault) => (
        <Page
          title={vault.display_name}
          badge={<Archived item={vault} />}
          about={<Id id={id} />}
          actions={
            <>
              {!vault.archived_at && (
                <>
                  <FormButton label="Rename vault" action="Save" icon={Pencil} look="icon" submit={rename}>
                    <Input label="Name" name="name" required defaultValue={vault.display_name} />
                  </FormButton>
                  <ArchiveButton path={path} noun="vault">
                    Its secrets are erased, and its record stays.
                  </ArchiveButton>
                </>
              )}
              <DeleteButton path={path} noun="vault" goTo="/vaults">
                The vault and all its secrets are erased.
              </DeleteButton>
              {!vault.archived_at && <CredentialButton vault={id} />}
            </>
          }
        >
          <ListTable list={credentials} columns={columns} empty={empty} />
        </Page>
      )}
    </Loaded>
  );
}

function nameOf({ display_name, auth }: Credential) {
  if (auth.type !== "environment_variable") return display_name || auth.mcp_server_url;
  return display_name ? `${display_name} (${auth.secret_name})` : auth.secret_name;
}

function destination({ auth }: Credential) {
  if (auth.type !== "environment_variable") return <code>{auth.mcp_server_url}</code>;
  const { networking } = auth;
  return networking.type === "limited" ? <code>{networking.allowed_hosts.join(", ")}</code> : "Any allowed host";
}
