import type { Entry, StopReason } from "../../api/entries";
import { asResult, type Calls, gist } from "./calls";

export const SPAN_KINDS = ["model", "tool", "wait"] as const;
export type SpanKind = (typeof SPAN_KINDS)[number];

/** Times are milliseconds on the session's own clock, which stands still between turns. */
export interface Span {
  kind: SpanKind;
  name: string;
  detail?: string;
  /** Of the entry that began it. */
  id: string;
  position: number;
  start: number;
  end?: number;
}

const WAIT = "wait";

export function isMidTurn({ type, limit }: StopReason) {
  return type === "requires_action" || type === "paused" || limit === "budget";
}

/** Where a session's time went. */
export class Spans {
  /** In the order of their starts. */
  readonly all: Span[] = [];
  /** The time of the last entry. */
  now = 0;
  private readonly open = new Map<string, Span>();
  /** When that entry was logged, unless it was between turns. */
  private lastInTurn?: number;

  /** The present, which is later than the last entry while a turn is under way. */
  present() {
    return this.now + (this.lastInTurn === undefined ? 0 : Math.max(0, Date.now() - this.lastInTurn));
  }

  apply(entry: Entry, calls: Calls) {
    // A rewind or a fork may come long after the entry before it, and nothing ran in between.
    if (entry.type === "session.rewound") return this.endTurn();
    if (entry.type === "harness.recovered") this.noteRestart(entry);
    const at = Date.parse(entry.processed_at);
    this.now += at - (this.lastInTurn ?? at);
    if (this.lastInTurn !== undefined || entry.type === "session.status_running") this.lastInTurn = at;

    const begin = (key: string, kind: SpanKind, name: string, detail?: string) => {
      if (this.open.has(key)) return;
      const span = { kind, name, detail, id: entry.id, position: entry.position, start: this.now };
      this.all.push(span);
      this.open.set(key, span);
    };
    switch (entry.type) {
      case "span.model_request_start":
        return begin(entry.id, "model", entry.raw.model);
      case "span.model_request_end":
        return this.end(entry.model_request_start_id);
      case "span.outcome_evaluation_start":
        return begin(entry.id, "model", "Grading");
      case "span.outcome_evaluation_end":
        return this.end(entry.outcome_evaluation_start_id);
      case "tool.started": {
        const use = calls.of(entry.call)?.use;
        return use && begin(use.id, "tool", use.name, gist(use.input));
      }
      case "session.status_rescheduled":
        return begin(WAIT, "wait", "Waiting to retry");
      case "session.status_running":
        return this.end(WAIT);
      case "session.status_idle":
        if (isMidTurn(entry.stop_reason)) return begin(WAIT, "wait", "Waiting for the client");
        return this.endTurn();
      default: {
        const answer = asResult(entry);
        return answer && this.end(answer[0]);
      }
    }
  }

  /** The log does not say when the server stopped, so all the time since its last entry counts as waiting. */
  private noteRestart({ id, position, processed_at }: Entry) {
    for (const [key, span] of this.open) if (span.kind === "model") this.end(key);
    if (this.lastInTurn === undefined) return;
    const end = this.now + Date.parse(processed_at) - this.lastInTurn;
    this.all.push({ kind: "wait", name: "Until the restart", id, position, start: this.now, end });
  }

  private endTurn() {
    for (const key of this.open.keys()) this.end(key);
    this.lastInTurn = undefined;
  }

  private end(key: string) {
    const span = this.open.get(key);
    if (span) span.end = this.now;
    this.open.delete(key);
  }
}

/** The stretches that spans of one kind cover, with overlaps counted once. */
export function stretches(spans: Span[], kind: SpanKind, present: number) {
  const found: { start: number; end: number }[] = [];
  for (const { start, end = present } of spans.filter((span) => span.kind === kind)) {
    const last = found.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else found.push({ start, end });
  }
  return found;
}
