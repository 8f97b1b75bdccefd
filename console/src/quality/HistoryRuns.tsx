import { ChartLine } from "lucide-react";
import type { HistoryRun } from "../api/quality";
import { useList } from "../api/queries";
import { count, date, dollars } from "../format";
import { usePair } from "../session/compare/usePair";
import { useFilters } from "../session/useFilters";
import { useKeptPlace } from "../session/useKeptPlace";
import { Status } from "../ui/Badge";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

/** The runs behind one row of the history. */
export function HistoryRuns() {
  const [{ since, ...group }] = useFilters("task", "model", "source", "since");
  const list = useList<HistoryRun>("/history/runs", { ...group, "created_at[gte]": since });
  const pair = usePair();
  useKeptPlace();
  const isSprint = group.source === "sprint";
  const columns: Column<HistoryRun>[] = [
    { name: "Run", cell: (it) => <Named name={date(it.created_at)} detail={<code>{it.id}</code>} /> },
    { name: "Outcome", cell: (it) => <Status of={it.passed ? "passed" : "not_passed"} /> },
    { name: "Score", isNumber: true, cell: (it) => it.score.toFixed(1) },
    { name: "Cost", isNumber: true, isMinor: true, cell: (it) => dollars(it.cost) },
    isSprint
      ? { name: "Iterations", isNumber: true, isMinor: true, cell: (it) => count(it.attempts) }
      : pair.column((it) => [it.id, it.id]),
  ];
  return (
    <Page
      title={group.task}
      about={`${isSprint ? "Sprints" : "Eval runs"} by ${group.model}${since && `, since ${date(since)}`}`}
    >
      <ListTable
        {...{ list, columns }}
        href={(it) => `/${isSprint ? "sprints" : "sessions"}/${it.id}`}
        empty={<Empty icon={ChartLine} title="No results in this period" />}
      />
      {pair.bar}
    </Page>
  );
}
