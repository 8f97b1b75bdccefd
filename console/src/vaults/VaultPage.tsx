import { KeyRound, Pencil, PlugZap } from "lucide-react";
import { post } from "../api/client";
import { LIVE, useAction, useGet, useList } from "../api/queries";
import type { Credential, Vault } from "../api/types";
import { DeploymentsUsing } from "../deployments/needs";
import { clock } from "../format";
import { Ago, Archived } from "../ui/Badge";
import { IconButton } from "../ui/Button";
import { FormButton } from "../ui/Dialog";
import { editing } from "../ui/Form";
import { ArchiveButton, DeleteButton, useArchivedFilter } from "../ui/Lifecycle";
import { Id, Page, Section } from "../ui/Page";
import { Empty, Loaded, Problem } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { AddCredential, EditCredential, KINDS, nameOf } from "./CredentialForm";
import { bodyOf, fieldsOf, VaultFields } from "./fields";

const VERDICTS = {
  valid: { tone: "good", text: "its server took it" },
  invalid: { tone: "bad", text: "its server refused it" },
  unknown: { tone: "warn", text: "its server gave no clear answer" },
};

export function VaultPage({ id }: { id: string }) {
  return <Loaded query={useGet<Vault>(`/vaults/${id}`, {}, LIVE)}>{(vault) => <View vault={vault} />}</Loaded>;
}

function View({ vault }: { vault: Vault }) {
  const { id, display_name: name, archived_at } = vault;
  const path = `/vaults/${id}`;
  const form = editing(path, vault, fieldsOf, bodyOf);
  const ending = { path, name, noun: "vault", warning: <DeploymentsUsing id={id} /> };
  const actions = (
    <>
      {!archived_at && (
        <>
          <FormButton label="Edit vault" action="Save" icon={Pencil} look="icon" {...form}>
            <VaultFields />
          </FormButton>
          <ArchiveButton {...ending}>Its secrets are erased, and its record stays.</ArchiveButton>
        </>
      )}
      <DeleteButton {...ending} goTo="/vaults">
        The vault and all its secrets are erased.
      </DeleteButton>
      {!archived_at && <AddCredential vault={id} />}
    </>
  );
  return (
    <Page title={name} badge={<Archived item={vault} />} about={<Id id={id} />} actions={actions}>
      <Credentials path={`${path}/credentials`} />
    </Page>
  );
}

function Credentials({ path }: { path: string }) {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<Credential>(path, filter, LIVE);
  const trying = useAction(async (it: Credential) => {
    const { status } = await post<{ status: keyof typeof VERDICTS }>(`${path}/${it.id}/mcp_oauth_validate`);
    return { ...VERDICTS[status], tried: it, at: new Date().toISOString() };
  });
  const actionsOf = (it: Credential) => {
    const ending = { path: `${path}/${it.id}`, noun: "credential", name: nameOf(it) };
    return (
      <span className="actions">
        {!it.archived_at && (
          <>
            {it.auth.type !== "environment_variable" && (
              <IconButton
                icon={PlugZap}
                label="Try credential"
                isBusy={trying.isPending}
                onClick={() => trying.mutate(it)}
              />
            )}
            <EditCredential path={ending.path} credential={it} />
            <ArchiveButton {...ending}>
              The secret is erased, and its record stays. Running sessions lose it at once.
            </ArchiveButton>
          </>
        )}
        <DeleteButton {...ending}>The secret is erased, and running sessions lose it at once.</DeleteButton>
      </span>
    );
  };
  const columns: Column<Credential>[] = [
    {
      name: "Credential",
      cell: (it) => <Named name={nameOf(it)} detail={KINDS[it.auth.type]} badge={<Archived item={it} />} />,
    },
    { name: "Sent to", cell: destination },
    { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
    { name: "Actions", isNumber: true, cell: actionsOf },
  ];
  const empty = (
    <Empty icon={KeyRound} title="No credentials">
      <p>Once a secret is saved, it can be replaced but never read.</p>
    </Empty>
  );
  const verdict = trying.data;
  return (
    <Section title="Credentials" aside={filterBox}>
      <Problem error={trying.error} />
      {verdict && (
        <output className={`note ${verdict.tone}`}>
          {nameOf(verdict.tried)} was tried at {clock(verdict.at)}: {verdict.text}.
        </output>
      )}
      <ListTable list={list} columns={columns} empty={empty} />
    </Section>
  );
}

function destination({ auth }: Credential) {
  if (auth.type !== "environment_variable") return <code>{auth.mcp_server_url}</code>;
  const { networking } = auth;
  return networking.type === "limited" ? <code>{networking.allowed_hosts.join(", ")}</code> : "Any allowed host";
}
