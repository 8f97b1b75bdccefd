import { MoonStar } from "lucide-react";
import { LIVE, useGet, useList } from "../api/queries";
import type { Dream, MemoryStore } from "../api/types";
import { compact, plural } from "../format";
import { Ago, Archived, Status } from "../ui/Badge";
import { NewLink, useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

export const storeOf = (dream: Dream) => dream.inputs.find((it) => it.memory_store_id)?.memory_store_id ?? "";
export const sessionsOf = (dream: Dream) => dream.inputs.flatMap((it) => it.session_ids ?? []);

/** A dream has no name, so it is named for its store. */
export function useDreamTitle(dream: Dream) {
  const store = useGet<MemoryStore>(`/memory_stores/${storeOf(dream)}`).data;
  return store ? `Dream of ${store.name}` : "Dream";
}

const COLUMNS: Column<Dream>[] = [
  { name: "Dream", cell: (it) => <TitleCell dream={it} /> },
  { name: "Status", cell: (it) => <Status of={it.status} /> },
  { name: "Model", isMinor: true, cell: (it) => it.model.id },
  { name: "Tokens out", isNumber: true, isMinor: true, cell: (it) => compact(it.usage.output_tokens) },
  { name: "Created", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.created_at} /> },
];

function TitleCell({ dream }: { dream: Dream }) {
  const detail = plural(sessionsOf(dream).length, "session");
  return <Named name={useDreamTitle(dream)} detail={detail} badge={<Archived item={dream} />} />;
}

export function Dreams() {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<Dream>("/dreams", filter, LIVE);
  const actions = (
    <>
      {filterBox}
      <NewLink href="/dreams/new">New dream</NewLink>
    </>
  );
  const empty = (
    <Empty icon={MoonStar} title="No dreams yet">
      <p>Start one from a memory store and some past sessions.</p>
    </Empty>
  );
  return (
    <Page title="Dreams" about="A model reads past sessions, and tidies a memory store." actions={actions}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/dreams/${it.id}`} empty={empty} />
    </Page>
  );
}
