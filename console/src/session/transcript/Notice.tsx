import {
  CircleAlert,
  CircleStop,
  GitBranch,
  Goal,
  Info,
  type LucideIcon,
  MoveLeft,
  MoveRight,
  Split,
  Undo2,
} from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { type Entry, type StopReason, textOf } from "../../api/entries";
import { words } from "../../format";
import { Code } from "../../text/Code";
import type { Feed } from "../log/feed";

interface Wording {
  icon?: LucideIcon;
  tone?: "bad" | "warn" | "good";
  title: ReactNode;
  detail?: string;
}

/** A row for what is neither a message nor a call. */
export function Notice({ entry, feed }: { entry: Entry; feed: Feed }) {
  const { icon: Icon = Info, tone = "", title, detail } = wording(entry, feed);
  return (
    <div className={`notice ${tone}`}>
      <Icon />
      <div className="grow">
        <span>{title}</span>
        {detail && <Code text={detail} lines={8} look="plain" />}
      </div>
    </div>
  );
}

function wording(entry: Entry, feed: Feed): Wording {
  switch (entry.type) {
    case "user.interrupt": {
      const named = feed.story.threads.get(entry.session_thread_id ?? "");
      return { icon: CircleStop, title: named?.parent ? `Interrupted the thread of ${named.name}` : "Interrupted" };
    }
    case "system.message":
      return { title: "System message", detail: textOf(entry.content) };
    case "user.define_outcome":
      return { icon: Goal, title: "Outcome to reach", detail: entry.description };
    case "span.outcome_evaluation_end": {
      const tone = entry.result === "satisfied" ? "good" : "warn";
      return { icon: Goal, tone, title: `Graded: ${words(entry.result)}`, detail: entry.explanation };
    }
    case "agent.thread_message_sent":
      return {
        icon: MoveRight,
        title: `To ${entry.to_agent_name ?? "the main thread"}`,
        detail: textOf(entry.content),
      };
    case "agent.thread_message_received": {
      const title = `From ${entry.from_agent_name ?? "the main thread"}`;
      return { icon: MoveLeft, title, detail: textOf(entry.content) };
    }
    case "session.thread_created": {
      const href = `/sessions/${feed.id}?thread=${entry.session_thread_id}`;
      return { icon: Split, title: <Link href={href}>Began a thread for {entry.agent_name}</Link> };
    }
    case "workflow_run.created":
      return {
        icon: Split,
        title: <Link href={`/sessions/${feed.id}/workflows`}>Began the workflow {entry.name}</Link>,
      };
    case "workflow_run.status_ended":
      return {
        icon: MoveLeft,
        tone: entry.result.type === "error" ? "bad" : undefined,
        title: "A workflow ended",
        detail: entry.raw ?? undefined,
      };
    case "session.error": {
      const goesOn = entry.error.retry_status.type === "retrying";
      const title = goesOn ? "A problem, but the turn goes on" : "Failed";
      return { icon: CircleAlert, tone: goesOn ? "warn" : "bad", title, detail: entry.error.message };
    }
    case "session.rewound": {
      if (entry.to + 1 === entry.position) return { icon: GitBranch, title: "A new branch begins here" };
      const effects = entry.outside_effects;
      const detail = effects.length ? `Not undone:\n${effects.join("\n")}` : undefined;
      return { icon: Undo2, tone: "warn", title: `Rewound to event ${entry.to}`, detail };
    }
    case "session.status_idle":
      return { icon: CircleStop, tone: "warn", title: stopped(entry.stop_reason) };
    case "agent.thread_context_compacted":
      return { title: "The context was compacted" };
    case "harness.recovered":
      return { title: "The server restarted, and the turn went on" };
    case "sandbox.lost":
      return { icon: CircleAlert, tone: "warn", title: "The sandbox was lost" };
    case "model.switched":
      return { tone: "warn", title: `Fell back to ${entry.model}` };
    default:
      return { title: entry.type };
  }
}

function stopped({ type, limit = "" }: StopReason) {
  if (type === "budget_reached") return `Stopped at a limit: ${limit.replace("_", " ")}`;
  if (type === "retries_exhausted") return "Gave up. A new message tries again";
  return type === "refusal" ? "The model refused" : words(type);
}
