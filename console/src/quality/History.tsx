import { ChartLine, Lightbulb } from "lucide-react";
import type { HistoryGroup } from "../api/quality";
import { useGet } from "../api/queries";
import { Sparkline } from "../charts/Sparkline";
import { count, dollars, percent, signed } from "../format";
import { useFilters } from "../session/useFilters";
import { useKeptPlace } from "../session/useKeptPlace";
import { Segments } from "../ui/Button";
import { Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";

const PERIODS = ["7 days", "30 days", "All"] as const;
const HOUR = 3_600_000;

const COLUMNS: Column<HistoryGroup>[] = [
  { name: "Task", cell: (it) => <Named name={it.task} detail={`${it.model}, ${it.source}`} /> },
  { name: "Latest scores", isMinor: true, cell: (it) => <Sparkline scores={it.scores} /> },
  { name: "Runs", isNumber: true, cell: (it) => count(it.runs) },
  { name: "Passed", isNumber: true, cell: (it) => percent(it.pass_rate) },
  { name: "Mean", isNumber: true, cell: (it) => it.mean.toFixed(1) },
  {
    name: "Trend",
    isNumber: true,
    isMinor: true,
    cell: ({ trend }) => (trend === null ? "–" : signed(trend, (size) => size.toFixed(1))),
  },
  { name: "Cost", isNumber: true, isMinor: true, cell: (it) => dollars(it.cost) },
];

export function History() {
  const [filters, set] = useFilters("days");
  const days = Number.parseInt(filters.days, 10);
  const period = PERIODS.find((it) => it === `${days} days`) ?? "All";
  const setPeriod = (it: string) => set({ days: it.replace(/\D/g, "") });
  useKeptPlace();
  // To the hour, so that coming back finds the same page.
  const since = period === "All" ? "" : new Date((Math.floor(Date.now() / HOUR) - days * 24) * HOUR).toISOString();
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
              <Table
                items={groups}
                columns={COLUMNS}
                href={({ task, model, source }) =>
                  `/history/runs?${new URLSearchParams({ task, model, source, since })}`
                }
              />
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
