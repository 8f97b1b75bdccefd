import { Goal } from "lucide-react";
import type { Sprint } from "../api/quality";
import { LIVE, useList } from "../api/queries";
import { Sparkline } from "../charts/Sparkline";
import { dollars } from "../format";
import { Ago, Status } from "../ui/Badge";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

const scoresOf = (sprint: Sprint) => sprint.attempts.filter((it) => it.stage === "done").map((it) => it.score);

/** One whose process was killed is stored as running too. */
export const statusOf = ({ status }: Sprint) => (status === "running" ? "unfinished" : status);

/** A sprint that escalates may never come to its own model. */
export function modelsOf({ attempts, generator_model }: Sprint) {
  return [...new Set(attempts.flatMap((it) => it.tier?.model ?? []))].join(", then ") || generator_model;
}

const COLUMNS: Column<Sprint>[] = [
  { name: "Goal", cell: (it) => <Named name={it.goal} detail={modelsOf(it)} /> },
  { name: "Status", cell: (it) => <Status of={statusOf(it)} /> },
  { name: "Attempts", isMinor: true, cell: (it) => <Sparkline scores={scoresOf(it)} /> },
  { name: "Best", isNumber: true, cell: (it) => it.score?.toFixed(1) ?? "–" },
  { name: "Cost", isNumber: true, isMinor: true, cell: (it) => dollars(it.cost) },
  { name: "Begun", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.created_at} /> },
];

export function Sprints() {
  const empty = (
    <Empty icon={Goal} title="No sprints yet">
      <p>Run one with this server's data directory, and it shows here.</p>
      <code>reinsman sprint "Add a --csv flag" --check pytest</code>
    </Empty>
  );
  return (
    <Page title="Sprints" about="A goal is planned, worked on and judged until it passes.">
      <ListTable
        list={useList<Sprint>("/sprints", {}, LIVE)}
        columns={COLUMNS}
        href={(it) => `/sprints/${it.id}`}
        empty={empty}
      />
    </Page>
  );
}
