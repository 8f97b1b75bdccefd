import type { Entry, Output, Place, ToolUse } from "../../api/entries";
import type { Json } from "../../api/types";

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

/** A call's input in a line. */
export function gist(input: Json) {
  const main = input.command ?? input.file_path ?? input.pattern ?? input.url ?? input.query ?? input.task;
  const text = typeof main === "string" ? main : Object.keys(input).length ? JSON.stringify(input) : "";
  return text.slice(0, 300);
}

/** Pairs each call with what became of it. */
export class Calls {
  readonly open = new Set<Call>();
  /** By the id of any entry that is part of the call. */
  private readonly byEntry = new Map<string, Call>();

  of(id: string) {
    return this.byEntry.get(id);
  }

  apply(entry: Entry) {
    const amend = (id: string, change: Partial<Call>) => {
      const call = this.of(id);
      if (!call) return;
      this.byEntry.set(entry.id, Object.assign(call, change));
      if (call.result) this.open.delete(call);
    };
    const answer = asResult(entry);
    if (answer) amend(answer[0], { result: answer[1] });
    else if (entry.type === "tool.started") amend(entry.call, { started: entry });
    else if (entry.type === "user.tool_confirmation") amend(entry.tool_use_id, { decision: entry.result });
    else if (entry.type === "session.rewound") this.open.clear();
    else if (isToolUse(entry)) {
      const call = { use: entry };
      this.byEntry.set(entry.id, call);
      this.open.add(call);
    }
  }
}
