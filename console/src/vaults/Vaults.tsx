import { KeyRound, Plus } from "lucide-react";
import { useList } from "../api/queries";
import type { Vault } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { useArchivedFilter, useCreate } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { bodyOf, fieldsOf, VaultFields } from "./fields";

const COLUMNS: Column<Vault>[] = [
  {
    name: "Vault",
    cell: (it) => <Named name={it.display_name} detail={<code>{it.id}</code>} badge={<Archived item={it} />} />,
  },
  { name: "Created", isNumber: true, cell: (it) => <Ago at={it.created_at} /> },
];

export function Vaults() {
  const [filter, filterBox] = useArchivedFilter();
  const creating = useCreate("/vaults", fieldsOf(), bodyOf);
  const actions = (
    <>
      {filterBox}
      <FormButton label="New vault" action="Create vault" icon={Plus} look="primary" {...creating}>
        <VaultFields />
      </FormButton>
    </>
  );
  const empty = (
    <Empty icon={KeyRound} title="No vaults yet">
      <p>A sandbox gets a placeholder for each secret. The proxy swaps it on the hosts that you name.</p>
    </Empty>
  );
  return (
    <Page title="Vaults" about="Secrets that agents can use and cannot read." actions={actions}>
      <ListTable
        list={useList<Vault>("/vaults", filter)}
        columns={COLUMNS}
        href={(it) => `/vaults/${it.id}`}
        empty={empty}
      />
    </Page>
  );
}
