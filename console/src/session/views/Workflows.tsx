import { Link } from "wouter";
import { count, dollars, words } from "../../format";
import { Code, visible } from "../../text/Code";
import { Status, toneOf } from "../../ui/Badge";
import type { Feed } from "../log/feed";
import type { Run } from "../log/runs";
import type { Thread } from "../log/threads";

/** Each run, the newest first, with a square for each of its agents. */
export function Workflows({ feed }: { feed: Feed }) {
  const runs = [...feed.story.runs].reverse();
  return (
    <div className="scrolls stack">
      {runs.map(([id, run]) => (
        <RunCard key={id} {...{ feed, run }} />
      ))}
      {!runs.length && <p className="muted">This session has run no workflow.</p>}
    </div>
  );
}

function RunCard({ feed, run }: { feed: Feed; run: Run }) {
  const { runs, rewinds } = feed.story;
  const { name, description, phases } = run.created;
  const status = runs.statusOf(run);
  const standing = run.stretches.filter((it) => !rewinds.isUndone(it.start));
  const threadsOf = (phase?: string) => run.stretches.filter((it) => it.phase === phase).flatMap((it) => it.threads);
  const statusOfPhase = (phase: string) => {
    if (standing.at(-1)?.phase === phase) return status;
    return standing.some((it) => it.phase === phase) ? "finished" : "not_begun";
  };
  const early = threadsOf(undefined);
  const report = runs.endOf(run)?.raw;
  return (
    <section className="card stack" aria-label={name}>
      <header className="stack tight">
        <div className="row">
          <h2>{visible(name)}</h2>
          <Status of={status} />
        </div>
        {description && <p className="muted">{visible(description)}</p>}
      </header>
      <ol className="phases">
        {early.length > 0 && <Phase {...{ feed, run }} name={phases.length ? "First" : "Agents"} threads={early} />}
        {phases.map(({ id, ...phase }) => (
          <Phase key={id} {...{ feed, run }} {...phase} status={statusOfPhase(id)} threads={threadsOf(id)} />
        ))}
      </ol>
      {report && <Code text={report} lines={8} look="plain" />}
    </section>
  );
}

interface PhaseProps {
  feed: Feed;
  run: Run;
  name: string;
  description?: string | null;
  status?: string;
  threads: Thread[];
}

function Phase({ feed, run, name, description, status, threads }: PhaseProps) {
  const { runs, usage } = feed.story;
  const agents = threads.map((thread) => ({ thread, status: runs.statusOfAgent(run, thread) }));
  const tally = new Map<string, number>();
  for (const { status } of agents) tally.set(status, (tally.get(status) ?? 0) + 1);
  const cost = threads.reduce((sum, { id }) => sum + (usage.byThread.get(id)?.dollars ?? 0), 0);
  const figures = [...tally].map(([status, number]) => `${count(number)} ${words(status).toLowerCase()}`);
  return (
    <li className="stack tight">
      <div className="row wrap">
        <h3>{visible(name)}</h3>
        {status && <Status of={status} />}
        {agents.length > 0 && <span className="muted">{[...figures, dollars(cost)].join(" · ")}</span>}
      </div>
      {description && <p className="muted">{visible(description)}</p>}
      <div className="agents">
        {agents.map(({ thread, status }) => {
          const label = visible(`${thread.name}, ${words(status).toLowerCase()}: ${thread.task ?? ""}`);
          const href = `/sessions/${feed.id}?thread=${thread.id}`;
          return <Link key={thread.id} href={href} className={toneOf(status)} title={label} aria-label={label} />;
        })}
      </div>
    </li>
  );
}
