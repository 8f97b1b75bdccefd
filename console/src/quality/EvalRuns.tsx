import { SearchX } from "lucide-react";
import { Link } from "wouter";
import type { Report, Trial } from "../api/quality";
import { compact, dollars, duration, plural } from "../format";
import { compareLink, usePair } from "../session/compare/usePair";
import { Filter } from "../session/Filter";
import { useFilters } from "../session/useFilters";
import { useKeptPlace } from "../session/useKeptPlace";
import { Code, withoutColours } from "../text/Code";
import { Badge, type Tone } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Empty } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";
import { armOf, nameOf, OUTCOMES, WHOLE } from "./runs";

const RUNS_AT_ONCE = 100;
const TONES: Record<Trial["outcome"], Tone> = { passed: "good", failed: "bad", error: "warn" };

const describe = (trial: Trial) => (trial.without.length ? `${trial.model}, without ${armOf(trial)}` : trial.model);
const pairingOf = ({ model, task, repeat }: Trial) => JSON.stringify([model, task, repeat]);

/** Each run of an eval or an ablation, with why it failed and the way to its transcript. */
export function EvalRuns({ report: { trials = [], ablation } }: { report: Report }) {
  const [filters, set] = useFilters("model", "task", "without", "outcome", "shown");
  const pair = usePair();
  useKeptPlace();
  const readers = { model: (it: Trial) => it.model, task: (it: Trial) => it.task, without: armOf };
  const filter = (name: keyof typeof readers, label: string, any: string, show = (value: string) => value) => (
    <Filter
      {...{ label, any }}
      options={[...new Set(trials.map(readers[name]))].map((it) => [it, show(it)])}
      value={filters[name]}
      onChange={(value) => set({ [name]: value })}
    />
  );
  const fits = (wanted: string, value: string) => !wanted || wanted === value;
  const found = trials.filter(
    (it) =>
      fits(filters.model, it.model) &&
      fits(filters.task, it.task) &&
      fits(filters.without, armOf(it)) &&
      fits(filters.outcome, it.outcome),
  );
  const shown = Number(filters.shown) || RUNS_AT_ONCE;
  const whole = new Map(trials.filter((it) => armOf(it) === WHOLE).map((it) => [pairingOf(it), it]));
  const columns: Column<Trial>[] = [
    { name: "Run", cell: (it) => <RunName trial={it} /> },
    { name: "Outcome", cell: (it) => <Outcome trial={it} partner={whole.get(pairingOf(it))} /> },
    { name: "Tokens", isNumber: true, isMinor: true, cell: (it) => compact(it.tokens) },
    { name: "Cost", isNumber: true, isMinor: true, cell: (it) => dollars(it.cost) },
    { name: "Time", isNumber: true, isMinor: true, cell: (it) => duration(it.seconds * 1000) },
    pair.column((it) => [it.session_id, `${nameOf(it)} by ${describe(it)}`]),
  ];
  return (
    <>
      <search className="filters">
        {filter("model", "Model", "Any model")}
        {filter("task", "Task", "Any task")}
        {ablation &&
          filter("without", "Harness", "Any harness", (it) => (it === WHOLE ? "The whole harness" : `Without ${it}`))}
        <Filter
          label="Outcome"
          any="Any outcome"
          options={Object.entries(OUTCOMES)}
          value={filters.outcome}
          onChange={(outcome) => set({ outcome })}
        />
      </search>
      {found.length ? (
        <Table items={found.slice(0, shown)} columns={columns} />
      ) : (
        <div className="card">
          <Empty icon={SearchX} title="No run matches" />
        </div>
      )}
      {found.length > shown && (
        <div className="more">
          <Button onClick={() => set({ shown: String(shown * 2) })}>
            Show more of {plural(found.length - shown, "run")}
          </Button>
        </div>
      )}
      {pair.bar}
    </>
  );
}

function RunName({ trial }: { trial: Trial }) {
  const name = <Named name={nameOf(trial)} detail={describe(trial)} wraps />;
  return trial.session_id ? <Link href={`/sessions/${trial.session_id}`}>{name}</Link> : name;
}

/** `partner` is the run with the whole harness that an ablation pairs it with. */
function Outcome({ trial, partner }: { trial: Trial; partner?: Trial }) {
  const { outcome, score, reason, session_id } = trial;
  return (
    <>
      <span className="row wrap">
        <Badge tone={TONES[outcome]}>{OUTCOMES[outcome]}</Badge>
        {score !== null && <small>Scored {score.toFixed(1)}</small>}
        {partner !== trial && partner?.session_id && session_id && (
          <Link href={compareLink(partner.session_id, session_id)}>
            With the whole harness: {OUTCOMES[partner.outcome].toLowerCase()}
          </Link>
        )}
      </span>
      {reason && (
        <div className="run-fault">
          <Code text={withoutColours(reason)} lines={4} look="plain" />
        </div>
      )}
    </>
  );
}
