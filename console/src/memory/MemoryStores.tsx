import { NotebookText } from "lucide-react";
import { useList } from "../api/queries";
import type { MemoryStore } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

const COLUMNS: Column<MemoryStore>[] = [
  { name: "Store", cell: (it) => <Named name={it.name} detail={it.description} badge={<Archived item={it} />} /> },
  { name: "Updated", isNumber: true, cell: (it) => <Ago at={it.updated_at} /> },
];

export function MemoryStores() {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<MemoryStore>("/memory_stores", filter);
  const empty = (
    <Empty icon={NotebookText} title="No memory stores yet">
      <p>Create one with the SDK, and give it to a new session.</p>
      <code>client.beta.memory_stores.create(name="notes")</code>
    </Empty>
  );
  return (
    <Page title="Memory" about="Notes that agents keep from one session to the next." actions={filterBox}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/memory/${it.id}`} empty={empty} />
    </Page>
  );
}
