/** What an agent gives its caller. The binary's `stdio/output.rs` names the same fields. */

export type ErrorKind = "invalid" | "session" | "clash" | "model" | "store" | "no_result" | "stopped" | "process";

/** Why an agent could not be made, or a turn not be finished. A failed tool is not one: the model reads that. */
export class ReinsmanError extends Error {
  override name = "ReinsmanError";

  constructor(
    message: string,
    readonly kind: ErrorKind = "invalid",
  ) {
    super(message);
  }
}

/** `input_tokens` leaves out the cached ones. */
export interface Tokens {
  input_tokens: number;
  output_tokens: number;
  cache_creation_input_tokens: number;
  cache_read_input_tokens: number;
}

/** How a turn ended. */
export interface Answer<Output = unknown> {
  type: "answer";
  /** What the model said in its last reply. */
  text: string;
  /** The typed result, if one was asked for. */
  output: Output;
  stop: "done" | "limit" | "paused" | "cancelled" | "refused";
  tokens: Tokens;
  /** US dollars at list price. */
  cost: number;
  session_id: string;
}

/** The model, or a subagent's, has called a tool. */
export interface Call {
  type: "call";
  id: string;
  tool: string;
  /** The MCP server that has the tool, if one does. */
  server: string | null;
  input: Record<string, unknown>;
  by_subagent: boolean;
}

export type Event =
  /** More of the message that the model is writing. It is a preview: it may stop early or start again. */
  | { type: "text"; text: string }
  /** A whole message of the model's. */
  | { type: "message"; text: string }
  | Call
  /** The end of what a running command has printed. It is a preview, and replaces the one before. */
  | { type: "output"; call_id: string; text: string }
  /** A call has ended, and the model is given this text. */
  | { type: "result"; call_id: string; text: string; is_error: boolean }
  /** All that the turn has used so far. */
  | { type: "usage"; tokens: Tokens; cost: number }
  /** Something that a person may want to be told. */
  | {
      type: "notice";
      kind: "warning" | "retrying" | "phase" | "compacted" | "remembered" | "downloading" | "starting";
      text: string;
    }
  /** An event that has reached the disk, as the HTTP API shows it. */
  | { type: "logged"; event: Record<string, unknown> };

/** May this call run, or may this host, which is not listed, be reached? */
export interface Approval {
  call: Call | null;
  host: string | null;
  reason: string;
}

/** What an undo or a redo did. */
export interface Rewound {
  /** Each path is relative to the directory. */
  changes: { kind: "added" | "modified" | "removed" | "lost"; path: string }[];
  not_restored: string[];
  remarks: string[];
  /** What the work did outside the sandbox, which stays done. */
  outside_effects: string[];
}
