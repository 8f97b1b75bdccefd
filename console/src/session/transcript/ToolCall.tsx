import {
  ChevronRight,
  FilePen,
  FilePlus,
  FileText,
  Globe,
  ListChecks,
  type LucideIcon,
  Search,
  Split,
  Terminal,
  Wrench,
} from "lucide-react";
import type { ToolUse } from "../../api/entries";
import { duration } from "../../format";
import { Blocks } from "../../text/Blocks";
import { Code, visible, withoutColours } from "../../text/Code";
import { Badge, Status } from "../../ui/Badge";
import { Spinner } from "../../ui/States";
import { type Call, gist, need, wasInterrupted } from "../log/calls";
import type { Feed } from "../log/feed";
import { builtin, CallInput } from "./CallInput";

export interface Folding {
  /** Unset until the reader has chosen. */
  isOpen?: boolean;
  setOpen: (isOpen: boolean) => void;
}

const ICONS = new Map<string, LucideIcon>([
  ["bash", Terminal],
  ["read", FileText],
  ["write", FilePlus],
  ["edit", FilePen],
  ["glob", Search],
  ["grep", Search],
  ["web_fetch", Globe],
  ["web_search", Globe],
  ["todo_write", ListChecks],
  ["subagent", Split],
]);
/** What they gave is seldom news, so they start folded. */
const READERS = ["read", "glob", "grep", "web_fetch", "web_search", "retrieve_context"];
/** Their input says it all, unless they failed. */
const WRITERS = ["write", "edit", "todo_write"];

export const nameOf = (use: ToolUse) => (use.mcp_server_name ? `${use.mcp_server_name} · ${use.name}` : use.name);

export function ToolCall({ feed, call, isOpen: choice, setOpen }: Folding & { feed: Feed; call: Call }) {
  const { use, result } = call;
  const tool = builtin(use);
  const Icon = ICONS.get(tool) ?? Wrench;
  const isOpen = choice ?? (!need(call) && (result?.is_error || !READERS.includes(tool)));
  const summary = tool === "todo_write" ? "" : gist(use.input);
  const isAllInSummary = Object.keys(use.input).length <= 1 && /^.{1,60}$/.test(summary) && !choice;
  return (
    <div className="call">
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <Icon />
        <b>{nameOf(use)}</b>
        <code className={isOpen && (isAllInSummary || "file_path" in use.input) ? "whole" : ""}>
          {visible(summary)}
        </code>
        <Progress call={call} isOver={feed.isOver} isArchived={feed.isArchived} />
        <ChevronRight className="chevron" />
      </button>
      {isOpen && !isAllInSummary && <CallInput {...{ feed, call }} lines={14} />}
      {isOpen && result && (result.is_error || !WRITERS.includes(tool)) && (
        <Blocks
          content={result.content}
          text={(text) => <Code text={withoutColours(text)} lines={8} look="output" />}
        />
      )}
    </div>
  );
}

function Progress({ call, isOver, isArchived }: { call: Call; isOver: boolean; isArchived: boolean }) {
  const { use, decision, started, result } = call;
  const wanted = need(call);
  if (wanted && isArchived) return <Badge>Never answered</Badge>;
  if (wanted) return <Badge tone="warn">{wanted === "approval" ? "Needs approval" : "Needs a result"}</Badge>;
  if (decision === "deny" || use.evaluated_permission === "deny") return <Badge tone="bad">Denied</Badge>;
  if (!result) return isOver ? <Badge>No result</Badge> : <Spinner />;
  return (
    <>
      {decision && <Badge tone="good">Approved</Badge>}
      {result.is_error && <Status of={wasInterrupted(call) ? "interrupted" : "failed"} />}
      {/* A rewind closes a call long after it stopped. */}
      {started && !wasInterrupted(call) && (
        <small>{duration(Date.parse(result.processed_at) - Date.parse(started.processed_at))}</small>
      )}
    </>
  );
}
