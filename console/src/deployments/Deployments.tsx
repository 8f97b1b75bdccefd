import { CalendarClock } from "lucide-react";
import { useList } from "../api/queries";
import type { Deployment } from "../api/types";
import { Ago, Status } from "../ui/Badge";
import { NewLink, useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

export const statusOf = (deployment: Deployment) => (deployment.archived_at ? "archived" : deployment.status);

export function nextRun(deployment: Deployment) {
  const next = statusOf(deployment) === "active" && deployment.schedule?.upcoming_runs_at[0];
  return next ? <Ago at={next} /> : "–";
}

const COLUMNS: Column<Deployment>[] = [
  { name: "Deployment", cell: (it) => <Named name={it.name} detail={it.description} /> },
  { name: "Status", cell: (it) => <Status of={statusOf(it)} /> },
  { name: "Schedule", isMinor: true, cell: (it) => (it.schedule ? <code>{it.schedule.expression}</code> : "None") },
  { name: "Next run", isNumber: true, isMinor: true, cell: nextRun },
];

export function Deployments() {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<Deployment>("/deployments", filter);
  const actions = (
    <>
      {filterBox}
      <NewLink href="/deployments/new">New deployment</NewLink>
    </>
  );
  const empty = (
    <Empty icon={CalendarClock} title="No deployments yet">
      <p>Make one from an agent, an environment and a first message.</p>
    </Empty>
  );
  return (
    <Page title="Deployments" about="Sessions that begin on a schedule, or by one call." actions={actions}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/deployments/${it.id}`} empty={empty} />
    </Page>
  );
}
