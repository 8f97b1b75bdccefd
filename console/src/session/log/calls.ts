import { type Entry, type Output, type Place, type ToolUse, textOf } from "../../api/entries";
import type { Json } from "../../api/types";
import type { Rewinds } from "./rewinds";

export interface Call {
  use: ToolUse & Place;
  decision?: "allow" | "deny";
  started?: Place;
  result?: Output & Place;
}

export function isToolUse(entry: Entry): entry is ToolUse & Place {
  return "evaluated_permission" in entry;
}

/** The call that an entry answers, and with what. */
export function asResult(entry: Entry): [string, Output & Place] | undefined {
  switch (entry.type) {
    case "agent.tool_result":
    case "user.tool_result":
      return [entry.tool_use_id, entry];
    case "agent.mcp_tool_result":
      return [entry.mcp_tool_use_id, entry];
    case "user.custom_tool_result":
      return [entry.custom_tool_use_id, entry];
    case "tool.closed":
      return [entry.call, { ...entry, ...entry.output }];
  }
}

/** What an open call needs from a client, if anything. */
export function need({ use, decision, result }: Call) {
  if (result || decision === "deny" || use.evaluated_permission === "deny") return undefined;
  if (use.evaluated_permission === "ask" && !decision) return "approval";
  return use.type === "agent.custom_tool_use" ? "result" : undefined;
}

/** The harness ends the result with this when an interrupt, a rewind or a fork cuts a call short. */
export function wasInterrupted({ result }: Call) {
  return Boolean(result?.is_error && /^\[?The turn was interrupted\b.*$/m.test(textOf(result.content).slice(-200)));
}

/** A call's input in a line. */
export function gist(input: Json) {
  const main = input.command ?? input.file_path ?? input.pattern ?? input.url ?? input.query ?? input.task;
  const text = typeof main === "string" ? main : Object.keys(input).length ? JSON.stringify(input) : "";
  return text.slice(0, 300);
}

interface Parts {
  use: ToolUse & Place;
  /** Its decisions, starts and results. A rewind into the call gives it another of each. */
  later: Entry[];
}

/** Pairs each call with what became of it. */
export class Calls {
  count = 0;
  private readonly unanswered = new Set<Parts>();
  /** By the id of any entry that is part of the call. */
  private readonly byEntry = new Map<string, Parts>();

  constructor(private readonly rewinds: Rewinds) {}

  of(id: string | null | undefined) {
    const parts = this.byEntry.get(id ?? "");
    return parts && this.resolve(parts);
  }

  get open() {
    return [...this.unanswered].map((parts) => this.resolve(parts));
  }

  apply(entry: Entry) {
    const answer = asResult(entry);
    const id = entry.type === "tool.started" ? entry.call : "tool_use_id" in entry ? entry.tool_use_id : answer?.[0];
    const parts = this.byEntry.get(id ?? "");
    if (parts) {
      parts.later.push(entry);
      this.byEntry.set(entry.id, parts);
      if (answer) this.unanswered.delete(parts);
    } else if (isToolUse(entry)) {
      const parts = { use: entry, later: [] };
      this.byEntry.set(entry.id, parts);
      this.unanswered.add(parts);
      this.count += 1;
    } else if (entry.type === "session.rewound") this.unanswered.clear();
  }

  /** A call that stands has the parts that stand. One that is undone shows how it first went. */
  private resolve({ use, later }: Parts) {
    const call: Call = { use };
    for (const entry of this.rewinds.isUndone(use) ? later : later.filter((it) => !this.rewinds.isUndone(it))) {
      if (entry.type === "tool.started") call.started = entry;
      if (entry.type === "user.tool_confirmation") call.decision ??= entry.result;
      call.result = asResult(entry)?.[1];
      if (call.result) break;
    }
    return call;
  }
}
