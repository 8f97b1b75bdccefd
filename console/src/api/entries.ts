// The entries of a session's raw log. A log has more kinds than these, which only the log's own view shows.

import type { Json } from "./types";

export interface Block {
  type: string;
  text?: string;
  title?: string;
  source?: string | { type: string; media_type?: string; data?: string; url?: string };
}

export interface Output {
  content: Block[];
  is_error: boolean;
}

export interface Tokens {
  /** Less the cached ones. */
  input_tokens: number;
  output_tokens: number;
  cache_creation_input_tokens: number;
  cache_read_input_tokens: number;
}

export interface StopReason {
  type: string;
  limit?: string;
}

export interface ToolUse {
  type: "agent.tool_use" | "agent.custom_tool_use" | "agent.mcp_tool_use" | "tool.called";
  name: string;
  mcp_server_name?: string;
  input: Json;
  evaluated_permission: "allow" | "ask" | "deny";
  /** `extra` names the extra environment that it runs in. */
  raw: { reason?: string; extra?: string };
}

interface Titled {
  name: string;
  description: string | null;
}

/** Each `cost` is in billionths of a dollar. */
type Event =
  | ToolUse
  | { type: "session.created"; session: { agent: { name: string } } }
  | { type: "user.message" | "system.message" | "agent.message"; content: Block[] }
  | { type: "agent.thinking"; raw: { text: string } }
  | { type: "session.updated" | "workspace.snapshot" }
  | { type: "user.interrupt"; session_thread_id?: string }
  | { type: "agent.thread_context_compacted" | "harness.recovered" | "sandbox.lost" }
  | { type: "user.tool_confirmation"; tool_use_id: string; result: "allow" | "deny" }
  | ({ type: "agent.tool_result" | "user.tool_result"; tool_use_id: string } & Output)
  | ({ type: "agent.mcp_tool_result"; mcp_tool_use_id: string } & Output)
  | ({ type: "user.custom_tool_result"; custom_tool_use_id: string } & Output)
  | { type: "tool.started"; call: string }
  | { type: "tool.closed"; call: string; output: Output }
  | { type: "agent.thread_message_sent"; content: Block[]; to_agent_name: string | null }
  | { type: "agent.thread_message_received"; content: Block[]; from_agent_name: string | null }
  | { type: "span.model_request_start"; raw: { model: string } }
  | { type: "span.model_request_end"; model_request_start_id: string; model_usage: Tokens; raw: { cost: number } }
  | { type: "aside.answered"; model: string; usage: Tokens; cost: number }
  | { type: "aside.stopped"; usage: Tokens; cost: number }
  | { type: "web.used"; usage: Tokens; cost: number }
  | { type: "user.define_outcome"; description: string }
  | { type: "span.outcome_evaluation_start" }
  | {
      type: "span.outcome_evaluation_end";
      outcome_evaluation_start_id: string;
      result: string;
      explanation: string;
      usage: Tokens;
      raw: number;
    }
  | { type: "session.status_running" | "session.status_rescheduled" }
  | { type: "session.status_idle"; stop_reason: StopReason }
  | {
      type: "session.thread_created";
      session_thread_id: string;
      agent_name: string;
      workflow_run_id?: string | null;
      raw: { call: string | null };
    }
  | { type: "session.thread_status_running" | "session.thread_status_rescheduled" | "session.thread_status_terminated" }
  | { type: "session.thread_status_idle"; stop_reason: StopReason }
  | ({ type: "workflow_run.created"; workflow_run_id: string; phases: (Titled & { id: string })[] } & Titled)
  | { type: "workflow_run.status_running" | "workflow_run.status_idle"; workflow_run_id: string }
  | { type: "workflow_run.phase_started"; workflow_run_id: string; workflow_run_phase_id: string }
  | {
      type: "workflow_run.status_ended";
      workflow_run_id: string;
      result: { type: "completed" | "stopped" | "error" };
      raw: string | null;
    }
  | { type: "session.error"; error: { message: string; retry_status: { type: string } } }
  | { type: "session.rewound"; to: number; outside_effects: string[] }
  | { type: "model.switched"; model: string };

export interface Place {
  position: number;
  id: string;
  thread_id: string;
  processed_at: string;
}

export type Entry = Event & Place;

export function textOf(content: Block[]) {
  return content.flatMap((block) => block.text ?? []).join("\n");
}

export function userMessage(text: string) {
  return { type: "user.message", content: [{ type: "text", text }] };
}
