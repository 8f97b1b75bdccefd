import { KeyRound, Pencil } from "lucide-react";
import { useGet, useList } from "../api/queries";
import type { Credential, Vault } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { editing } from "../ui/Form";
import { ArchiveButton, DeleteButton } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { AddCredential, EditCredential, KINDS, nameOf } from "./CredentialForm";
import { bodyOf } from "./Vaults";

export function VaultPage({ id }: { id: string }) {
  const path = `/vaults/${id}`;
  const credentials = useList<Credential>(`${path}/credentials`);
  const renaming = (vault: Vault) => editing(path, vault, ({ display_name }) => ({ name: display_name }), bodyOf);
  const columns: Column<Credential>[] = [
    { name: "Credential", cell: (it) => <Named name={nameOf(it)} detail={KINDS[it.auth.type]} /> },
    { name: "Sent to", cell: destination },
    { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
    {
      name: "Actions",
      isNumber: true,
      cell: (it) => (
        <>
          <EditCredential path={`${path}/credentials/${it.id}`} credential={it} />
          <DeleteButton path={`${path}/credentials/${it.id}`} noun="credential" name={nameOf(it)}>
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
                  <FormButton label="Rename vault" action="Save" icon={Pencil} look="icon" {...renaming(vault)}>
                    <Input label="Name" name="name" path="display_name" required />
                  </FormButton>
                  <ArchiveButton path={path} noun="vault" name={vault.display_name}>
                    Its secrets are erased, and its record stays.
                  </ArchiveButton>
                </>
              )}
              <DeleteButton path={path} noun="vault" name={vault.display_name} goTo="/vaults">
                The vault and all its secrets are erased.
              </DeleteButton>
              {!vault.archived_at && <AddCredential vault={id} />}
            </>
          }
        >
          <ListTable list={credentials} columns={columns} empty={empty} />
        </Page>
      )}
    </Loaded>
  );
}

function destination({ auth }: Credential) {
  if (auth.type !== "environment_variable") return <code>{auth.mcp_server_url}</code>;
  const { networking } = auth;
  return networking.type === "limited" ? <code>{networking.allowed_hosts.join(", ")}</code> : "Any allowed host";
}
