import { CircleCheck, CircleX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Attempt, Check, EditedChecks, Sprint } from "../api/quality";
import { LIVE, useGet } from "../api/queries";
import { Columns } from "../charts/Columns";
import { dollars } from "../format";
import { usePair } from "../session/compare/usePair";
import { useKeptPlace } from "../session/useKeptPlace";
import { Code, visible, withoutColours } from "../text/Code";
import { Markdown } from "../text/Markdown";
import { Badge, Status } from "../ui/Badge";
import { Figures, Id, Page, Section } from "../ui/Page";
import { Loaded } from "../ui/States";
import { modelsOf, statusOf } from "./Sprints";

const LONGEST_TITLE = 60;
const FILES_NAMED = 20;

export function SprintPage({ id }: { id: string }) {
  return <Loaded query={useGet<Sprint>(`/sprints/${id}`, {}, LIVE)}>{(sprint) => <View sprint={sprint} />}</Loaded>;
}

function View({ sprint }: { sprint: Sprint }) {
  const { attempts, contract, pass_threshold: threshold } = sprint;
  const pair = usePair();
  const planner = sprint.planners.at(-1);
  useKeptPlace();
  const judged = attempts.filter((attempt) => attempt.stage === "done");
  const columns = judged.map(({ number, score, passed }) => ({
    label: `#${number}`,
    title: `Attempt ${number} scored ${score.toFixed(1)}`,
    parts: [score],
    tone: passed ? ("good" as const) : undefined,
    onClick: () => document.getElementById(`attempt-${number}`)?.focus(),
  }));
  const about = (
    <>
      <span>{modelsOf(sprint)}</span> <code>{sprint.directory}</code> <Id id={sprint.id} />
    </>
  );
  return (
    <Page title={sprint.goal} badge={<Status of={statusOf(sprint)} />} about={about}>
      {sprint.goal.length > LONGEST_TITLE && <Code text={sprint.goal} lines={6} look="plain" />}
      {sprint.reason && <p className="note warn">{sprint.reason}</p>}
      <Figures
        figures={{
          "Best score": sprint.score?.toFixed(1) ?? "–",
          "Passes at": threshold.toFixed(1),
          Iterations: `${sprint.iterations} of ${sprint.max_iterations}`,
          Cost: dollars(sprint.cost),
        }}
      />
      <div className="columns">
        <Section title="Score by attempt">
          <Columns columns={columns} top={10} show={String} mark={{ value: threshold, label: "Passes" }} />
        </Section>
        <Section title="Contract" aside={planner && <Link href={`/sessions/${planner}`}>Planner's transcript</Link>}>
          <div className="card prose grow">
            {contract ? (
              <>
                <h3>Steps</h3>
                <ol>{items(contract.steps)}</ol>
                <h3>Criteria</h3>
                <ul>{items(contract.criteria)}</ul>
              </>
            ) : (
              <p className="muted">The planner has not given one.</p>
            )}
          </div>
        </Section>
      </div>
      {attempts.toReversed().map((attempt) => (
        <AttemptView key={attempt.number} attempt={attempt} isBest={attempt.number === sprint.best_attempt}>
          {attempts.length > 1 && pair.box(attempt.generator, `attempt ${attempt.number}`, "Compare")}
        </AttemptView>
      ))}
      {pair.bar}
    </Page>
  );
}

const items = (texts: string[]) =>
  texts.map((text, index) => (
    <li key={index}>
      <Markdown text={text} />
    </li>
  ));

function AttemptView({ attempt, isBest, children }: { attempt: Attempt; isBest: boolean; children: ReactNode }) {
  const { number, stage, passed, score, verdict, checks, edited_checks, fault, tier } = attempt;
  return (
    <section className="card stack" id={`attempt-${number}`} tabIndex={-1} aria-label={`Attempt ${number}`}>
      <header className="row">
        <h2>Attempt {number}</h2>
        <Status of={stage !== "done" ? stage : passed ? "passed" : "not_passed"} />
        {isBest && <Badge>Best</Badge>}
        <span className="grow" />
        {stage === "done" && <b>{score.toFixed(1)}</b>}
      </header>
      <div className="row wrap loose">
        {tier && <span className="muted">{[tier.model, tier.effort].filter(Boolean).join("@")}</span>}
        <Link href={`/sessions/${attempt.generator}`}>Generator's transcript</Link>
        {(stage === "evaluating" || stage === "done") && (
          <Link href={`/sessions/${attempt.evaluator}`}>Evaluator's transcript</Link>
        )}
        {children}
      </div>
      {(verdict?.blocker ?? fault) && <p className="note bad">{verdict?.blocker ?? fault}</p>}
      {edited_checks && <p className="note warn">{describeEdits(edited_checks)}</p>}
      {verdict && <Markdown text={verdict.feedback} />}
      <ul className="checklist">
        {checks.map((check, index) => (
          <CheckResult key={index} check={check} />
        ))}
        {edited_checks?.unedited.map((check, index) => (
          <CheckResult key={index} check={check} remark="without the edits" />
        ))}
        {verdict?.criteria.map(({ criterion, met, evidence }, index) => (
          <Finding key={index} isMet={met}>
            <Markdown text={criterion} />
            <p className="muted">{evidence}</p>
          </Finding>
        ))}
      </ul>
    </section>
  );
}

function describeEdits({ files, unedited }: EditedChecks) {
  if (!files.length) return "There is no snapshot, so the checks' own files may have been edited.";
  const more = files.length > FILES_NAMED ? ` and ${files.length - FILES_NAMED} more` : "";
  const named = visible(files.slice(0, FILES_NAMED).join(", "));
  return `The checks' own files were edited: ${named}${more}.${unedited.length ? "" : " They could not be put back."}`;
}

function CheckResult({ check, remark }: { check: Check; remark?: string }) {
  return (
    <Finding isMet={check.passed}>
      <code>{check.command}</code> {remark}
      {!check.passed && check.output && <Code text={withoutColours(check.output)} lines={8} look="boxed" />}
    </Finding>
  );
}

function Finding({ isMet, children }: { isMet: boolean; children: ReactNode }) {
  return (
    <li className={isMet ? "good" : "bad"}>
      {isMet ? <CircleCheck aria-label="Met" /> : <CircleX aria-label="Not met" />}
      <div className="grow">{children}</div>
    </li>
  );
}
