import { useQuery } from "@tanstack/react-query";
import { MessagesSquare } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import { get, type Params } from "../api/client";
import type { StopReason } from "../api/entries";
import { LIVE, useGet, useList } from "../api/queries";
import type { Deployment, Environment, Paged, Session } from "../api/types";
import { cents, compact, duration } from "../format";
import { Ago, Status } from "../ui/Badge";
import { Segments } from "../ui/Button";
import { useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { NewSession } from "./NewSession";
import { restingStatus } from "./status";

const LAST_STOP = { "types[]": "session.status_idle", order: "desc", limit: 1 };
const FILTERS = ["All", "Running", "Idle"] as const;

export const statusOf = (session: Session) => (session.archived_at ? "archived" : session.status);

/** A deployment gives its sessions no title. */
export function useTitle({ title, deployment_id }: Session) {
  const enabled = !title && Boolean(deployment_id);
  const deployment = useGet<Deployment>(`/deployments/${deployment_id}`, {}, { enabled }).data;
  return title || (deployment ? `Run of ${deployment.name}` : "Untitled session");
}

const COLUMNS: Column<Session>[] = [
  { name: "Session", cell: (it) => <TitleCell session={it} /> },
  { name: "Status", cell: (it) => <StatusCell session={it} /> },
  { name: "Agent", isMinor: true, cell: ({ agent }) => <Named name={agent.name} detail={agent.model.id} /> },
  { name: "Tokens out", isNumber: true, isMinor: true, cell: (it) => compact(it.usage.output_tokens) },
  { name: "Active", isNumber: true, isMinor: true, cell: (it) => duration(it.usage.active_seconds * 1000) },
  { name: "Cost", isNumber: true, isMinor: true, cell: (it) => cents(it.usage.list_cost.amount) },
  { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
];

function TitleCell({ session }: { session: Session }) {
  return <Named name={useTitle(session)} detail={<code>{session.id}</code>} />;
}

export function StatusCell({ session }: { session: Session }) {
  const status = statusOf(session);
  const { data } = useQuery({
    queryKey: ["last event", session.id, session.updated_at],
    queryFn: () => get<Paged<{ stop_reason?: StopReason }>>(`/sessions/${session.id}/events`, LAST_STOP),
    enabled: status === "idle",
    staleTime: "static",
  });
  const shown = status === "idle" ? restingStatus(data?.data[0]?.stop_reason) : status;
  // In a self-hosted environment, it may as well be a worker that it waits for.
  const enabled = shown === "waiting_for_you" && !session.directory;
  const environment = useGet<Environment>(`/environments/${session.environment_id}`, {}, { enabled }).data;
  return <Status of={enabled && environment?.config.type === "self_hosted" ? "waiting" : shown} />;
}

export function Sessions() {
  const [search, setSearch] = useSearchParams();
  const filter = FILTERS.find((it) => it.toLowerCase() === search.get("status")) ?? "All";
  const [archived, archivedBox] = useArchivedFilter();
  const setFilter = (it: string) => setSearch(it === "All" ? {} : { status: it.toLowerCase() });
  return (
    <Page title="Sessions" about="Each is one conversation with an agent, and its files." actions={<NewSession />}>
      <div className="row spread">
        <Segments label="Status" options={FILTERS} value={filter} onChange={setFilter} />
        {archivedBox}
      </div>
      <SessionTable filter={{ ...archived, "statuses[]": filter === "All" ? null : filter.toLowerCase() }} />
    </Page>
  );
}

export function SessionTable({ filter }: { filter: Params }) {
  const list = useList<Session>("/sessions", filter, LIVE);
  const empty = Object.values(filter).some(Boolean) ? (
    <Empty icon={MessagesSquare} title="No session matches" />
  ) : (
    <Empty icon={MessagesSquare} title="No sessions yet">
      <p>
        The <Link href="/start">quick start</Link> runs a first agent in three steps.
      </p>
    </Empty>
  );
  return <ListTable list={list} columns={COLUMNS} href={(it) => `/sessions/${it.id}`} empty={empty} />;
}
