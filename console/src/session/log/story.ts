import type { Entry, StopReason } from "../../api/entries";
import { Calls, isToolUse, need } from "./calls";
import { Spans } from "./spans";
import { Usage } from "./usage";

export interface Thread {
  id: string;
  name: string;
  parent?: string;
  status: string;
  /** The entries that its transcript has a row for. */
  rows: Entry[];
}

const TOLD = new Set<Entry["type"]>([
  "user.message",
  "user.interrupt",
  "user.define_outcome",
  "system.message",
  "agent.message",
  "agent.thinking",
  "agent.thread_context_compacted",
  "agent.thread_message_sent",
  "agent.thread_message_received",
  "span.outcome_evaluation_end",
  "session.thread_created",
  "session.error",
  "session.rewound",
  "harness.recovered",
  "sandbox.lost",
  "model.switched",
]);

const THREAD_STATUS: Partial<Record<Entry["type"], string>> = {
  "session.thread_status_running": "running",
  "session.thread_status_rescheduled": "rescheduling",
  "session.thread_status_idle": "idle",
  "session.thread_status_terminated": "terminated",
};

/** All that the console shows of a session, folded from its log. An entry costs the same however long that is. */
export class Story {
  readonly entries: Entry[] = [];
  /** The primary one first. */
  readonly threads = new Map<string, Thread>();
  readonly calls = new Calls();
  readonly spans = new Spans();
  readonly usage = new Usage();
  status: "idle" | "running" | "rescheduling" = "idle";
  stop?: StopReason;
  /** The position of the entry that comes next. */
  end = 0;
  /** How many entries it lacks. */
  skipped = 0;
  private readonly byId = new Map<string, Entry>();
  private readonly rewinds: { at: number; to: number }[] = [];

  /** Passes over any entry that is not the next. */
  add(entries: Entry[]) {
    for (const entry of entries) if (entry.position === this.end) this.apply(entry);
  }

  skipTo(position: number) {
    this.skipped = position - this.end;
    this.end = position;
    // The log of an idle session ends by saying so. A running one may have said so long before.
    this.status = "running";
  }

  private apply(entry: Entry) {
    this.end += 1;
    this.entries.push(entry);
    this.byId.set(entry.id, entry);
    this.calls.apply(entry);
    this.spans.apply(entry, this.calls);
    this.usage.apply(entry);
    this.applyToThreads(entry);
    if (entry.type === "session.rewound") this.rewinds.unshift({ at: entry.position, to: entry.to });
    if (entry.type === "session.status_running") [this.status, this.stop] = ["running", undefined];
    if (entry.type === "session.status_rescheduled") this.status = "rescheduling";
    if (entry.type === "session.status_idle") [this.status, this.stop] = ["idle", entry.stop_reason];
  }

  entry(id: string | null | undefined) {
    return id ? this.byId.get(id) : undefined;
  }

  /** The id that a row stands for. A call's is that of its result, so that the files and a fork have what it did. */
  momentOf(row: Entry) {
    return this.calls.of(row.id)?.result?.id ?? row.id;
  }

  /** The calls that cannot go on without a client. */
  get questions() {
    return [...this.calls.open].filter(need);
  }

  /** A rewind may itself be undone, which brings back what it undid. */
  isUndone(position: number) {
    let reached = Number.POSITIVE_INFINITY;
    for (const { at, to } of this.rewinds) {
      if (at > reached) continue;
      if (to < position && position < at) return true;
      reached = to;
    }
    return false;
  }

  /** The nearest model request of the entry's thread, before or after it. */
  requestNear({ position, thread_id }: Entry, step: 1 | -1) {
    for (let at = position + step; this.entries[at]; at += step) {
      const entry = this.entries[at];
      if (entry?.type === "span.model_request_start" && entry.thread_id === thread_id) return entry;
    }
  }

  private applyToThreads(entry: Entry) {
    const add = (id: string, name: string, parent?: string) =>
      this.threads.set(id, { id, name, parent, status: "idle", rows: [] });
    if (entry.type === "session.created") add(entry.thread_id, entry.session.agent.name);
    if (entry.type === "session.thread_created") add(entry.session_thread_id, entry.agent_name, entry.thread_id);
    const thread = this.threads.get(entry.thread_id);
    if (!thread) return;
    thread.status = THREAD_STATUS[entry.type] ?? thread.status;
    // A rewind logs another just before itself, which goes nowhere and keeps the files for an undo.
    const last = thread.rows.at(-1);
    const isPair = last?.type === entry.type && last.processed_at === entry.processed_at;
    if (entry.type === "session.rewound" && isPair) thread.rows.pop();
    const isOddStop =
      entry.type === "session.status_idle" && !["end_turn", "requires_action"].includes(entry.stop_reason.type);
    if (TOLD.has(entry.type) || isToolUse(entry) || isOddStop) thread.rows.push(entry);
  }
}
