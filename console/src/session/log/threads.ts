import { type Entry, type StopReason, textOf } from "../../api/entries";
import { stopStatus } from "../status";
import { type Calls, isToolUse, wasInterrupted } from "./calls";
import type { Rewinds } from "./rewinds";

export interface Thread {
  id: string;
  name: string;
  parent?: string;
  /** The first thing that it was told, unless it is the main one. */
  task?: string;
  /** The entry that began it. */
  start: Entry;
  /** Those that changed its status. */
  changes: Entry[];
  /** Those that interrupted it alone. */
  interrupts: Entry[];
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
  "workflow_run.created",
  "workflow_run.status_ended",
]);

const LONGEST_TASK = 200;

const isOdd = ({ type }: StopReason) => type !== "end_turn" && type !== "requires_action";

/** A session's threads by id, the main one first. */
export class Threads extends Map<string, Thread> {
  constructor(
    private readonly calls: Calls,
    private readonly rewinds: Rewinds,
  ) {
    super();
  }

  get main() {
    return this.values().next().value;
  }

  apply(entry: Entry) {
    const add = (id: string, name: string, parent?: string) =>
      this.set(id, { id, name, parent, start: entry, changes: [], interrupts: [], rows: [] });
    if (entry.type === "session.created") add(entry.thread_id, entry.session.agent.name);
    if (entry.type === "session.thread_created") add(entry.session_thread_id, entry.agent_name, entry.thread_id);
    if (entry.type === "user.interrupt") this.get(entry.session_thread_id ?? "")?.interrupts.push(entry);
    const thread = this.get(entry.thread_id);
    if (!thread) return;
    if (entry.type.startsWith("session.thread_status_")) thread.changes.push(entry);
    if (thread.parent && (entry.type === "agent.thread_message_received" || entry.type === "user.message")) {
      thread.task ??= textOf(entry.content).slice(0, LONGEST_TASK);
    }
    // A rewind logs another just before itself, which goes nowhere and keeps the files for an undo.
    const last = thread.rows.at(-1);
    const isPair = last?.type === entry.type && last.processed_at === entry.processed_at;
    if (entry.type === "session.rewound" && isPair) thread.rows.pop();
    // A run may have a thousand, which its own view shows.
    if (entry.type === "session.thread_created" && entry.workflow_run_id) return;
    if (entry.type === "user.interrupt" && this.followsAcceptance(entry, last)) return;
    const isOddStop = entry.type === "session.status_idle" && isOdd(entry.stop_reason);
    if (TOLD.has(entry.type) || isToolUse(entry) || isOddStop) thread.rows.push(entry);
  }

  /** A turn is ended by an interrupt once its plan, verdict or result is accepted, and that cuts nothing short. */
  private followsAcceptance({ position }: Entry, row?: Entry) {
    const result = this.calls.of(row?.id)?.result;
    return result?.position === position - 1 && textOf(result.content) === "Accepted.";
  }

  /** The API calls a subagent terminated however it ended. */
  statusOf({ start, changes, interrupts }: Thread) {
    if (this.rewinds.isUndone(start)) return "undone";
    const standing = changes.filter((it) => !this.rewinds.isUndone(it));
    const hasEnded = standing.at(-1)?.type === "session.thread_status_terminated";
    const last = standing.at(hasEnded ? -2 : -1);
    if (last?.type === "session.thread_status_running") return "running";
    if (last?.type === "session.thread_status_rescheduled") return "rescheduling";
    const status = stopStatus(last?.type === "session.thread_status_idle" ? last.stop_reason.type : undefined);
    if (!hasEnded || status !== "idle") return status;
    const began = standing.findLast((it) => it.type === "session.thread_status_running") ?? start;
    const isInLastTurn = ({ position }: Entry) => position > began.position && position < (last?.position ?? 0);
    if (interrupts.some((it) => isInLastTurn(it) && !this.rewinds.isUndone(it))) return "interrupted";
    const call = start.type === "session.thread_created" ? this.calls.of(start.raw.call) : undefined;
    return call && wasInterrupted(call) ? "interrupted" : "finished";
  }
}
