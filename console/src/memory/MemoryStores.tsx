import { NotebookText, Plus } from "lucide-react";
import { useList } from "../api/queries";
import type { MemoryStore } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { useArchivedFilter, useCreate } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { StoreFields, storeBody, storeFields } from "./fields";

const COLUMNS: Column<MemoryStore>[] = [
  { name: "Store", cell: (it) => <Named name={it.name} detail={it.description} badge={<Archived item={it} />} /> },
  { name: "Updated", isNumber: true, cell: (it) => <Ago at={it.updated_at} /> },
];

export function MemoryStores() {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<MemoryStore>("/memory_stores", filter);
  const creating = useCreate("/memory_stores", storeFields(), storeBody, "/memory");
  const actions = (
    <>
      {filterBox}
      <FormButton label="New store" action="Create store" icon={Plus} look="primary" {...creating}>
        <StoreFields />
      </FormButton>
    </>
  );
  const empty = (
    <Empty icon={NotebookText} title="No memory stores yet">
      <p>Make one, and give it to a new session or a deployment.</p>
    </Empty>
  );
  return (
    <Page title="Memory" about="Notes that agents keep from one session to the next." actions={actions}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/memory/${it.id}`} empty={empty} />
    </Page>
  );
}
