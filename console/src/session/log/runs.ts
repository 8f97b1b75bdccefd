import type { Entry } from "../../api/entries";
import type { Rewinds } from "./rewinds";
import type { Thread, Threads } from "./threads";

type Of<T extends Entry["type"]> = Extract<Entry, { type: T }>;

/** One pass through a phase, or the time before the first. */
export interface Stretch {
  phase?: string;
  start: Entry;
  threads: Thread[];
}

export interface Run {
  created: Of<"workflow_run.created">;
  /** The entries that changed its status. */
  changes: Entry[];
  stretches: Stretch[];
}

/** A session's workflow runs by id. The API ties no thread to a phase, so each counts to the one in which it began. */
export class Runs extends Map<string, Run> {
  constructor(
    private readonly threads: Threads,
    private readonly rewinds: Rewinds,
  ) {
    super();
  }

  apply(entry: Entry) {
    if (entry.type === "workflow_run.created") {
      this.set(entry.workflow_run_id, { created: entry, changes: [], stretches: [{ start: entry, threads: [] }] });
    }
    const run = "workflow_run_id" in entry ? this.get(entry.workflow_run_id ?? "") : undefined;
    if (!run) return;
    if (entry.type.startsWith("workflow_run.status_")) run.changes.push(entry);
    if (entry.type === "workflow_run.phase_started") {
      run.stretches.push({ phase: entry.workflow_run_phase_id, start: entry, threads: [] });
    }
    const thread = entry.type === "session.thread_created" && this.threads.get(entry.session_thread_id);
    if (thread) run.stretches.at(-1)?.threads.push(thread);
  }

  endOf(run: Run) {
    const last = this.lastChange(run);
    return last?.type === "workflow_run.status_ended" ? last : undefined;
  }

  statusOf(run: Run) {
    if (this.rewinds.isUndone(run.created)) return "undone";
    const end = this.endOf(run);
    if (end) return { completed: "finished", stopped: "stopped", error: "failed" }[end.result.type];
    return this.lastChange(run)?.type === "workflow_run.status_running" ? "running" : "paused";
  }

  /** A thread says that its turn has ended even if that was only because its run paused or ended. */
  statusOfAgent(run: Run, thread: Thread) {
    const status = this.threads.statusOf(thread);
    const last = thread.changes.findLast((it) => !this.rewinds.isUndone(it));
    if (status === "finished" && last?.processed_at === this.endOf(run)?.processed_at) return "stopped";
    return status === "idle" ? "paused" : status;
  }

  private lastChange({ changes }: Run) {
    return changes.findLast((it) => !this.rewinds.isUndone(it));
  }
}
