import { MessagesSquare } from "lucide-react";
import { Link } from "wouter";
import type { Params } from "../api/client";
import { LIVE, useGet, useList } from "../api/queries";
import type { Environment, Session } from "../api/types";
import { cents, compact, duration } from "../format";
import { visible } from "../text/Code";
import { Ago, Badge, Status } from "../ui/Badge";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";
import { usePair } from "./compare/usePair";
import { isLeft, type State } from "./log/state";
import { stopStatus } from "./status";
import { useTitle } from "./title";

const COLUMNS: Column<Session>[] = [
  { name: "Session", cell: (it) => <TitleCell session={it} /> },
  { name: "Status", cell: (it) => <StatusCell session={it} /> },
  { name: "Agent", isMinor: true, cell: ({ agent }) => <Named name={agent.name} detail={agent.model.id} /> },
  { name: "Tokens out", isNumber: true, isMinor: true, cell: (it) => compact(it.usage.output_tokens) },
  { name: "Active", isNumber: true, isMinor: true, cell: (it) => duration(it.usage.active_seconds * 1000) },
  { name: "Cost", isNumber: true, isMinor: true, cell: (it) => cents(it.usage.list_cost.amount) },
  { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
];

export function SessionTable({ filter }: { filter: Params }) {
  const list = useList<Session>("/sessions", filter, LIVE);
  const pair = usePair();
  const empty = Object.values(filter).some(Boolean) ? (
    <Empty icon={MessagesSquare} title="No session matches" />
  ) : (
    <Empty icon={MessagesSquare} title="No sessions yet">
      <p>
        The <Link href="/start">quick start</Link> runs a first agent in three steps.
      </p>
    </Empty>
  );
  const columns = [...COLUMNS, pair.column<Session>((it) => [it.id, it.title ?? it.first_message ?? it.id])];
  return (
    <>
      <ListTable list={list} columns={columns} href={(it) => `/sessions/${it.id}`} empty={empty} />
      {pair.bar}
    </>
  );
}

function TitleCell({ session }: { session: Session }) {
  const { directory, id, forked_from } = session;
  const detail = <code className={directory ? "" : "minor"}>{visible(directory ?? id)}</code>;
  return <Named name={visible(useTitle(session))} detail={detail} badge={forked_from && <Badge>Fork</Badge>} wraps />;
}

export function StatusCell({ session }: { session: Session }) {
  const { id, status, idle_reason, directory, archived_at } = session;
  // A process that is killed leaves its session running.
  const mayBeLeft = Boolean(directory) && status !== "idle";
  const state = useGet<State>(`/sessions/${id}/state`, {}, { ...LIVE, enabled: mayBeLeft }).data;
  // In a self-hosted environment, it may as well be a worker that it waits for.
  const isWaiting = idle_reason === "requires_action";
  const enabled = isWaiting && !directory;
  const environment = useGet<Environment>(`/environments/${session.environment_id}`, {}, { enabled }).data;
  if (archived_at) return <Status of="archived" />;
  if (mayBeLeft && state && isLeft(state) && state.status !== "idle") return <Status of="cut_off" />;
  if (isWaiting && environment?.config.type !== "self_hosted") return <Status of="waiting_for_you" />;
  return <Status of={status === "idle" ? stopStatus(idle_reason) : status} />;
}
