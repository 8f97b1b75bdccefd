import { ShieldQuestion } from "lucide-react";
import { type MouseEvent, useState } from "react";
import { useAction } from "../../api/queries";
import { Badge } from "../../ui/Badge";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import { type Call, need } from "../log/calls";
import type { Feed } from "../log/feed";
import { CallInput } from "./CallInput";
import { nameOf } from "./ToolCall";

/** A call that waits for an approval, or for the result of a custom tool. */
export function Question({ feed, call, more }: { feed: Feed; call: Call; more: number }) {
  const { use } = call;
  const [text, setText] = useState("");
  const answering = useAction((event: object) => feed.send(event));
  const isApproval = need(call) === "approval";
  const disabled = answering.isPending || answering.isSuccess;
  // The second half of a double click would answer the next call, unread.
  const answer = (event: object) => (click: MouseEvent) => click.detail < 2 && answering.mutate(event);
  const decide = (result: string, deny_message?: string) =>
    answer({ type: "user.tool_confirmation", tool_use_id: use.id, result, deny_message });
  const result = { type: "user.custom_tool_result", custom_tool_use_id: use.id, content: [{ type: "text", text }] };
  // A long command scrolls, and its end must not go unnoticed.
  const lines = typeof use.input.command === "string" ? use.input.command.split("\n").length : 0;
  const label = isApproval ? "Why not, if you deny it" : "The tool's result";
  return (
    <section className="question" aria-label={isApproval ? "Approval" : "Custom tool"}>
      <header className="row" aria-live="polite">
        <ShieldQuestion />
        <b>{isApproval ? `Allow ${nameOf(use)}?` : `${use.name} waits for a client's result`}</b>
        <span className="grow muted">{use.raw.reason}</span>
        {lines > 3 && <Badge tone="warn">{lines} lines</Badge>}
        {more > 0 && <small>{more} more after this</small>}
      </header>
      <div className="question-input">
        <CallInput use={use} lines={Number.POSITIVE_INFINITY} isWhole />
      </div>
      <Problem error={answering.error} />
      <footer className="row">
        <input aria-label={label} placeholder={label} value={text} onChange={(it) => setText(it.target.value)} />
        {isApproval ? (
          <>
            <Button disabled={disabled} onClick={decide("deny", text.trim() || undefined)}>
              Deny
            </Button>
            <Button kind="primary" disabled={disabled} onClick={decide("allow")}>
              Allow
            </Button>
          </>
        ) : (
          <Button kind="primary" disabled={disabled || !text.trim()} onClick={answer(result)}>
            Send result
          </Button>
        )}
      </footer>
    </section>
  );
}
