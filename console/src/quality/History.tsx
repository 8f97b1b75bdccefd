import { ChartLine, Lightbulb } from "lucide-react";
import { useMemo, useState } from "react";
import type { HistoryGroup } from "../api/quality";
import { useGet } from "../api/queries";
import { Sparkline } from "../charts/Sparkline";
import { count, dollars, percent, signed } from "../format";
import { Segments } from "../ui/Button";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";

const PERIODS = ["7 days", "30 days", "All"] as const;
const DAY = 86_400_000;

const COLUMNS: Column<HistoryGroup>[] = [
  { name: "Task", cell: (it) => <Named name={it.task} detail={`${it.model}, ${it.source}`} /> },
  { name: "Latest scores", cell: (it) => <Sparkline scores={it.scores} /> },
  { name: "Runs", isNumber: true, isMinor: true, cell: (it) => count(it.runs) },
  { name: "Passed", isNumber: true, isMinor: true, cell: (it) => percent(it.pass_rate) },
  { name: "Mean", isNumber: true, isMinor: true, cell: (it) => it.mean.toFixed(1) },
  {
    name: "Trend",
    isNumber: true,
    isMinor: true,
    cell: ({ trend }) => (trend === null ? "–" : signed(trend, (size) => size.toFixed(1))),
  },
  { name: "Cost", isNumber: true, isMinor: true, cell: (it) => dollars(it.cost) },
];

export function History() {
  const [period, setPeriod] = useState<(typeof PERIODS)[number]>("All");
  const days = Number.parseInt(period, 10);
  const since = useMemo(() => (days ? new Date(Date.now() - days * DAY).toISOString() : null), [days]);
  const history = useGet<{ groups: HistoryGroup[]; advice: string[] }>("/history", { "created_at[gte]": since });
  return (
    <Page
      title="History"
      about="The scores of sprints and eval runs, by task and model."
      actions={<Segments label="Period" options={PERIODS} value={period} onChange={setPeriod} />}
    >
      <Loaded query={history}>
        {({ groups, advice }) => (
          <>
            {advice.map((text) => (
              <p key={text} className="note">
                <Lightbulb /> {text}
              </p>
            ))}
            {groups.length ? (
              <Table items={groups} columns={COLUMNS} />
            ) : (
              <div className="card">
                <Empty icon={ChartLine} title="No results in this period">
                  <p>Each finished sprint and each eval run adds one.</p>
                </Empty>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
