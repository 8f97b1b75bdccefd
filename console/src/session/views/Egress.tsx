import { ShieldCheck } from "lucide-react";
import { LIVE, useList } from "../../api/queries";
import type { EgressEntry } from "../../api/types";
import { clock } from "../../format";
import { Status } from "../../ui/Badge";
import { Empty } from "../../ui/States";
import { type Column, ListTable, Named } from "../../ui/Table";

const COLUMNS: Column<EgressEntry>[] = [
  { name: "Host", cell: (it) => <Named name={`${it.host}:${it.port}`} detail={it.reason} /> },
  { name: "Verdict", cell: (it) => <Status of={it.allowed ? "allowed" : "blocked"} /> },
  { name: "Method", isMinor: true, cell: (it) => <code>{it.method}</code> },
  { name: "Secrets sent", cell: (it) => (it.secrets.length ? <code>{it.secrets.join(", ")}</code> : "None") },
  { name: "Time", isNumber: true, isMinor: true, cell: (it) => clock(it.created_at) },
];

export function Egress({ id }: { id: string }) {
  const list = useList<EgressEntry>(`/sessions/${id}/egress`, { order: "desc", limit: 200 }, LIVE);
  const empty = (
    <Empty icon={ShieldCheck} title="Nothing has left the sandbox">
      <p>Each request that it makes is listed here, with any secret that went along.</p>
    </Empty>
  );
  return (
    <div className="scrolls stack">
      <ListTable list={list} columns={COLUMNS} empty={empty} />
    </div>
  );
}
