import type { Entry, StopReason } from "../../api/entries";
import { Calls, need } from "./calls";
import { Rewinds } from "./rewinds";
import { Runs } from "./runs";
import { Spans } from "./spans";
import { Threads } from "./threads";
import { Usage } from "./usage";

/** All that the console shows of a session, folded from its log. An entry costs the same however long that is. */
export class Story {
  readonly entries: Entry[] = [];
  readonly rewinds = new Rewinds();
  readonly calls = new Calls(this.rewinds);
  readonly threads = new Threads(this.calls, this.rewinds);
  readonly runs = new Runs(this.threads, this.rewinds);
  readonly spans = new Spans();
  readonly usage = new Usage();
  status: "idle" | "running" | "rescheduling" = "idle";
  stop?: StopReason;
  /** Counts the entries after which the server may take what it refused before. */
  turningPoints = 0;
  /** Whether the files have been looked at since the last message. */
  hasSnapshot = false;
  /** The position of the entry that comes next. */
  end = 0;
  /** How many entries it lacks. */
  skipped = 0;
  private readonly byId = new Map<string, Entry>();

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
    this.rewinds.apply(entry);
    this.calls.apply(entry);
    this.threads.apply(entry);
    this.runs.apply(entry);
    this.spans.apply(entry, this.calls);
    this.usage.apply(entry);
    const { type } = entry;
    if (type === "session.status_running") [this.status, this.stop] = ["running", undefined];
    if (type === "session.status_rescheduled") this.status = "rescheduling";
    if (type === "session.status_idle") [this.status, this.stop] = ["idle", entry.stop_reason];
    if (type === "session.rewound") [this.status, this.stop] = ["idle", undefined];
    if (type === "session.status_idle" || type === "session.updated") this.turningPoints += 1;
    if (type === "user.message" || type === "workspace.snapshot") this.hasSnapshot = type !== "user.message";
  }

  entry(id: string | null | undefined) {
    return id ? this.byId.get(id) : undefined;
  }

  /** The id that a row stands for. A call's is that of its result, so that the files and a fork have what it did. */
  momentOf(row: Pick<Entry, "id">) {
    return this.calls.of(row.id)?.result?.id ?? row.id;
  }

  /** Where to go back to for an entry. The last part of a reply takes the request's end along, with its tokens. */
  completed(entry: Entry) {
    const next = this.entries[entry.position + 1];
    const endsReply = next?.type === "span.model_request_end" && next.thread_id === entry.thread_id;
    return endsReply && entry.type.startsWith("agent.") ? next : entry;
  }

  /** The calls that cannot go on without a client. */
  get questions() {
    return this.calls.open.filter(need);
  }

  /** The nearest model request of the entry's thread, before or after it. */
  requestNear({ position, thread_id }: Entry, step: 1 | -1) {
    for (let at = position + step; this.entries[at]; at += step) {
      const entry = this.entries[at];
      if (entry?.type === "span.model_request_start" && entry.thread_id === thread_id) return entry;
    }
  }

  /** The request that first saw the entry. There is none if a rewind came before it. */
  requestAfter(entry: Entry) {
    const request = this.requestNear(entry, 1);
    const between = this.entries.slice(entry.position + 1, request?.position ?? 0);
    return between.some((it) => it.type === "session.rewound") ? undefined : request;
  }
}
