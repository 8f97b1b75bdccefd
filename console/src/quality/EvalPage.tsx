import { Link } from "wouter";
import type { ModelReport, Report, Trial } from "../api/quality";
import { useGet } from "../api/queries";
import { compact, count, dollars, duration, lastName } from "../format";
import { useKeptPlace } from "../session/useKeptPlace";
import { withoutColours } from "../text/Code";
import { Ago, Status } from "../ui/Badge";
import { Figures, Id, Page, Section, Tabs } from "../ui/Page";
import { Loaded } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";
import { Ablation, points } from "./Ablation";
import { EvalRuns } from "./EvalRuns";
import { PassRate } from "./Evals";
import { armOf, nameOf, OUTCOMES, runsLink, tally, WHOLE } from "./runs";

const MODELS: Column<ModelReport>[] = [
  { name: "Model", cell: (it) => <Named name={it.model} detail={tally(it)} wraps /> },
  { name: "Pass rate, with its 95% interval", cell: (it) => <PassRate of={it} /> },
  { name: "Tokens a run", isNumber: true, isMinor: true, cell: (it) => compact(it.mean.tokens) },
  { name: "Cost a run", isNumber: true, isMinor: true, cell: (it) => dollars(it.mean.cost) },
  { name: "Time a run", isNumber: true, isMinor: true, cell: (it) => duration(it.mean.seconds * 1000) },
];

export function EvalPage({ id, tab }: { id: string; tab?: string }) {
  const query = useGet<Report>(`/evals/${id}`, {}, { refetchInterval: 10_000 });
  const showsRuns = tab === "runs";
  const view = (report: Report) => {
    const about = (
      <>
        <Ago at={report.created_at} /> <code>{report.suite}</code> <Id id={id} />
      </>
    );
    const tabs = [
      { name: "Summary", href: `/evals/${id}`, isCurrent: !showsRuns },
      { name: "Runs", href: runsLink(id, {}), isCurrent: showsRuns, count: report.trials?.length ?? 0 },
    ];
    return (
      <Page title={lastName(report.suite)} badge={<Status of={report.status} />} about={about}>
        <Tabs tabs={tabs} />
        {showsRuns ? <EvalRuns report={report} /> : <Summary report={report} />}
      </Page>
    );
  };
  return <Loaded query={query}>{view}</Loaded>;
}

function Summary({ report }: { report: Report }) {
  const { id, models, ablation, baseline, trials = [] } = report;
  useKeptPlace();
  return (
    <>
      <Figures
        figures={{
          Tasks: count(Object.keys(report.tasks).length),
          Repeats: count(report.repeats),
          Runs: count(trials.length),
          Spent: dollars(report.spent),
        }}
      />
      <Table items={models} columns={MODELS} href={({ model }) => runsLink(id, { model, without: WHOLE })} />
      {baseline && (
        <p className="note">
          <span>
            Against <Link href={`/evals/${baseline.id}`}>its baseline</Link>, the pass rate moved by{" "}
            {points(baseline.pass_rate.value)} points, likely {points(baseline.pass_rate.low)} to{" "}
            {points(baseline.pass_rate.high)}.
          </span>
        </p>
      )}
      {ablation && models.map((it) => <Ablation key={it.model} id={id} report={it} margin={ablation.margin} />)}
      <Section title={ablation ? "Tasks, with the whole harness" : "Tasks"}>
        <Tasks report={report} trials={trials.filter((trial) => armOf(trial) === WHOLE)} />
      </Section>
    </>
  );
}

function Tasks({ report: { id, models, tasks }, trials }: { report: Report; trials: Trial[] }) {
  const byTask = Map.groupBy(trials, (trial) => trial.task);
  const lastFault = (task: string) => byTask.get(task)?.findLast((trial) => trial.reason)?.reason;
  const columns: Column<string>[] = [
    { name: "Task", cell: (task) => <Named name={task} detail={withoutColours(lastFault(task) ?? "")} /> },
    ...models.map(({ model }) => ({
      name: model,
      cell: (task: string) => (
        <Outcomes
          href={runsLink(id, { model, task, without: WHOLE })}
          trials={byTask.get(task)?.filter((it) => it.model === model) ?? []}
        />
      ),
    })),
  ];
  return <Table items={Object.keys(tasks)} columns={columns} />;
}

function Outcomes({ href, trials }: { href: string; trials: Trial[] }) {
  const passed = trials.filter((trial) => trial.outcome === "passed");
  return (
    <span className="outcomes">
      <Link href={href}>
        {passed.length} of {trials.filter((trial) => trial.outcome !== "error").length}
      </Link>
      {trials.map((trial) => {
        const label = `${nameOf(trial)} by ${trial.model}: ${OUTCOMES[trial.outcome].toLowerCase()}`;
        // The keyboard reaches them through the link before, and need not stop at each.
        return (
          <Link
            key={trial.repeat}
            href={trial.session_id ? `/sessions/${trial.session_id}` : href}
            className={`outcome ${trial.outcome}`}
            aria-label={label}
            title={label}
            tabIndex={-1}
          />
        );
      })}
    </span>
  );
}
