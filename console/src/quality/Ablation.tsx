import type { Finding, ModelReport } from "../api/quality";
import { Range } from "../charts/Range";
import { compact, signed } from "../format";
import { Badge, type Tone } from "../ui/Badge";
import { Section } from "../ui/Page";
import { type Column, Named, Table } from "../ui/Table";

const VERDICTS: Record<Finding["verdict"], { text: string; tone?: Tone }> = {
  earns_its_keep: { text: "Earns its keep", tone: "good" },
  dead_weight: { text: "Dead weight", tone: "warn" },
  too_few_runs: { text: "Too few runs to tell" },
  suite_too_hard: { text: "Cannot tell" },
};

export const points = (share: number) => signed(Math.round(share * 100), String);

/** What happens to one model as each part of the harness is switched off. */
export function Ablation({ report: { model, findings, leaner }, margin }: { report: ModelReport; margin: number }) {
  const ends = findings.flatMap(({ change }) => [change.pass_rate.low, change.pass_rate.high]);
  const scale: [number, number] = [Math.min(-1.5 * margin, ...ends), Math.max(1.5 * margin, ...ends)];
  const columns: Column<Finding>[] = [
    {
      name: "Without",
      cell: ({ without, repeats_needed }) => (
        <Named name={without.join(", ")} detail={repeats_needed && `${repeats_needed} repeats would tell`} />
      ),
    },
    {
      name: "Change in pass rate, in points",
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
    { name: "Verdict", cell: ({ verdict }) => <Badge tone={VERDICTS[verdict].tone}>{VERDICTS[verdict].text}</Badge> },
  ];
  const key = (
    <small>The solid line is no change. The dashed one is the margin of {Math.round(margin * 100)} points.</small>
  );
  return (
    <Section title={`Ablation of ${model}`} aside={key}>
      <Table items={findings} columns={columns} />
      {leaner.length > 0 && <p className="note">On this suite, it can do without: {leaner.join(", ")}.</p>}
    </Section>
  );
}
