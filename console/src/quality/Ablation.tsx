import type { Finding, ModelReport } from "../api/quality";
import { Range } from "../charts/Range";
import { compact, count, percent, signed } from "../format";
import { Badge, type Tone } from "../ui/Badge";
import { Section } from "../ui/Page";
import { type Column, Named, Table } from "../ui/Table";
import { armOf, runsLink, tally } from "./runs";

const VERDICTS: Record<Finding["verdict"], { text: string; tone?: Tone }> = {
  earns_its_keep: { text: "Earns its keep", tone: "good" },
  dead_weight: { text: "Dead weight", tone: "warn" },
  too_few_runs: { text: "Too few runs to tell" },
  suite_too_hard: { text: "Cannot tell" },
};

/** What a verdict rests on. */
function reasonFor({ verdict, by, change, repeats_needed }: Finding, margin: number) {
  const limit = `${Math.round(margin * 100)} points`;
  switch (verdict) {
    case "earns_its_keep":
      return by === "spending" ? "Runs cost more without it." : "Fewer runs pass without it.";
    case "dead_weight":
      return change.pass_rate.low > 0 ? "More runs pass without it." : `The pass rate loses under ${limit} without it.`;
    case "suite_too_hard":
      return `Even the whole harness passes no more than ${percent(margin)}, so no part could be missed.`;
    case "too_few_runs":
      return `The loss may be nothing, or over ${limit}. ${repeats_needed ? `${count(repeats_needed)} repeats would tell.` : ""}`;
  }
}

export const points = (share: number) => signed(Math.round(share * 100), String);

/** What happens to one model as each part of the harness is switched off. */
export function Ablation({ id, report, margin }: { id: string; report: ModelReport; margin: number }) {
  const { model, findings, leaner } = report;
  const ends = findings.flatMap(({ change }) => [change.pass_rate.low, change.pass_rate.high]);
  const scale: [number, number] = [Math.min(-1.5 * margin, ...ends), Math.max(1.5 * margin, ...ends)];
  const columns: Column<Finding>[] = [
    {
      name: "Without",
      cell: ({ without, score }) => <Named name={without.join(", ")} detail={tally(score)} wraps />,
    },
    {
      name: "Change in pass rate, in points",
      isMinor: true,
      cell: ({ change, verdict }) => (
        <Range
          interval={change.pass_rate}
          {...{ scale }}
          marks={[0, -margin]}
          tone={VERDICTS[verdict].tone ?? "unsure"}
          show={points}
        />
      ),
    },
    {
      name: "Tokens a run",
      isNumber: true,
      isMinor: true,
      cell: ({ change }) => (change.tokens ? signed(Math.round(change.tokens.value), compact) : "–"),
    },
    {
      name: "Verdict",
      cell: (it) => (
        <>
          <Badge tone={VERDICTS[it.verdict].tone}>{VERDICTS[it.verdict].text}</Badge>
          <small className="reason">{reasonFor(it, margin)}</small>
        </>
      ),
    },
  ];
  const key = (
    <small className="minor">
      The solid line is no change. The dashed one is the margin of {Math.round(margin * 100)} points.
    </small>
  );
  return (
    <Section title={`Ablation of ${model}`} aside={key}>
      <Table items={findings} columns={columns} href={(it) => runsLink(id, { model, without: armOf(it) })} />
      {leaner.length > 0 && <p className="note">On this suite, it can do without: {leaner.join(", ")}.</p>}
    </Section>
  );
}
