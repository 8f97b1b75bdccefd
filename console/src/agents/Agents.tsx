import { Bot } from "lucide-react";
import { Link } from "wouter";
import { useList } from "../api/queries";
import type { Agent } from "../api/types";
import { Ago, Archived } from "../ui/Badge";
import { NewLink, useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

const COLUMNS: Column<Agent>[] = [
  { name: "Agent", cell: (it) => <Named name={it.name} detail={it.description} badge={<Archived item={it} />} /> },
  { name: "Model", cell: (it) => it.model.id },
  { name: "Version", isNumber: true, isMinor: true, cell: (it) => it.version },
  { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
];

export function Agents() {
  const [filter, filterBox] = useArchivedFilter();
  const actions = (
    <>
      {filterBox}
      <NewLink href="/agents/new">New agent</NewLink>
    </>
  );
  const empty = (
    <Empty icon={Bot} title="No agents yet">
      <p>
        Create one here, or in the <Link href="/start">quick start</Link>.
      </p>
    </Empty>
  );
  return (
    <Page title="Agents" about="A model with its instructions and tools. Each change is a version." actions={actions}>
      <ListTable
        list={useList<Agent>("/agents", filter)}
        columns={COLUMNS}
        href={(it) => `/agents/${it.id}`}
        empty={empty}
      />
    </Page>
  );
}
