import { Link } from "wouter";
import type { ModelReport, Report, Trial } from "../api/quality";
import { useGet } from "../api/queries";
import { compact, count, dollars, duration, lastName } from "../format";
import { Ago, Status } from "../ui/Badge";
import { Figures, Id, Page, Section } from "../ui/Page";
import { Loaded } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";
import { Ablation, points } from "./Ablation";
import { PassRate } from "./Evals";

const MODELS: Column<ModelReport>[] = [
  { name: "Model", cell: (it) => <Named name={it.model} detail={tally(it)} /> },
  { name: "Pass rate, with its 95% interval", cell: (it) => <PassRate of={it} /> },
  { name: "Tokens a run", isNumber: true, isMinor: true, cell: (it) => compact(it.mean.tokens) },
  { name: "Cost a run", isNumber: true, isMinor: true, cell: (it) => dollars(it.mean.cost) },
  { name: "Time a run", isNumber: true, isMinor: true, cell: (it) => duration(it.mean.seconds * 1000) },
];

function tally({ passed, failed, errors }: ModelReport) {
  return `${passed} passed, ${failed} failed${errors ? `, ${errors} not judged` : ""}`;
}

export function EvalPage({ id }: { id: string }) {
  const report = useGet<Report>(`/evals/${id}`, {}, { refetchInterval: 10_000 });
  return <Loaded query={report}>{(report) => <View report={report} />}</Loaded>;
}

function View({ report }: { report: Report }) {
  const { models, ablation, baseline, trials = [] } = report;
  const about = (
    <>
      <Ago at={report.created_at} /> <code>{report.suite}</code> <Id id={report.id} />
    </>
  );
  return (
    <Page title={lastName(report.suite)} badge={<Status of={report.status} />} about={about}>
      <Figures
        figures={{
          Tasks: count(Object.keys(report.tasks).length),
          Repeats: count(report.repeats),
          Runs: count(trials.length),
          Spent: dollars(report.spent),
        }}
      />
      <Table items={models} columns={MODELS} />
      {baseline && (
        <p className="note">
          <span>
            Against <Link href={`/evals/${baseline.id}`}>its baseline</Link>, the pass rate moved by{" "}
            {points(baseline.pass_rate.value)} points, likely {points(baseline.pass_rate.low)} to{" "}
            {points(baseline.pass_rate.high)}.
          </span>
        </p>
      )}
      {ablation && models.map((model) => <Ablation key={model.model} report={model} margin={ablation.margin} />)}
      <Section title={ablation ? "Runs with the whole harness" : "Runs"}>
        <Runs report={report} trials={trials.filter((trial) => !trial.without.length)} />
      </Section>
    </Page>
  );
}

function Runs({ report, trials }: { report: Report; trials: Trial[] }) {
  const byTask = Map.groupBy(trials, (trial) => trial.task);
  const lastFault = (task: string) => byTask.get(task)?.findLast((trial) => trial.reason)?.reason;
  const columns: Column<string>[] = [
    { name: "Task", cell: (task) => <Named name={task} detail={lastFault(task)} /> },
    ...report.models.map(({ model }) => ({
      name: model,
      cell: (task: string) => <Outcomes trials={byTask.get(task)?.filter((it) => it.model === model) ?? []} />,
    })),
  ];
  return <Table items={Object.keys(report.tasks)} columns={columns} />;
}

function Outcomes({ trials }: { trials: Trial[] }) {
  const passed = trials.filter((trial) => trial.outcome === "passed");
  return (
    <span className="outcomes">
      <b>
        {passed.length} of {trials.filter((trial) => trial.outcome !== "error").length}
      </b>
      {trials.map(({ repeat, outcome, reason }) => (
        <i key={repeat} className={outcome} title={`Run ${repeat}: ${reason ?? outcome}`} />
      ))}
    </span>
  );
}
