import { ArrowDown, ShieldQuestion } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { useDraft } from "../../api/drafts";
import { visible } from "../../text/Code";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import { type Call, need } from "../log/calls";
import type { Feed } from "../log/feed";
import { useSessionAction } from "../useSessionAction";
import { CallInput } from "./CallInput";
import { TextBox } from "./TextBox";
import { nameOf } from "./ToolCall";

interface Props {
  feed: Feed;
  call: Call;
  /** How many others wait. */
  more: number;
  /** Called before it leaves the page, while it still has the focus. */
  onAnswer: () => void;
}

/** A call that waits for an approval, or for the result of a custom tool. */
export function Question({ feed, call, more, onAnswer }: Props) {
  const { use } = call;
  const [text = "", setText] = useDraft<string>(`answer ${feed.id} ${use.id}`);
  const answering = useSessionAction(feed, (event: object) => feed.send(event).then(() => setText(undefined)));
  const isApproval = need(call) === "approval";
  const isBusy = answering.isPending || answering.isSuccess;
  const answer = (event: object) => {
    if (isBusy) return;
    onAnswer();
    answering.mutate(event);
  };
  const decide = (result: string, deny_message?: string) =>
    answer({ type: "user.tool_confirmation", tool_use_id: use.id, result, deny_message });
  const deny = () => decide("deny", text.trim() || undefined);
  const sendResult = () =>
    answer({ type: "user.custom_tool_result", custom_tool_use_id: use.id, content: [{ type: "text", text }] });
  const asker = feed.story.threads.get(use.thread_id);
  return (
    <section className="question" aria-label={isApproval ? "Approval" : "Custom tool"}>
      <header className="row wrap" aria-live="polite">
        <ShieldQuestion />
        <b>{isApproval ? `Allow ${nameOf(use)}?` : `${use.name} waits for a client's result`}</b>
        <span className="grow muted">{use.raw.reason}</span>
        {more > 0 && <small>{more} more after this</small>}
      </header>
      {asker?.parent && (
        <p className="clipped">
          Asked by <Link href={`/sessions/${feed.id}?thread=${asker.id}`}>{asker.name}</Link>{" "}
          <span className="muted">{visible(asker.task ?? "")}</span>
        </p>
      )}
      <ReadToEnd>
        <CallInput {...{ feed, call }} lines={Number.POSITIVE_INFINITY} isWhole />
      </ReadToEnd>
      <Problem error={answering.error} />
      <footer className="row">
        <TextBox
          label={isApproval ? "Why not, if you deny it" : "The tool's result"}
          value={text}
          onEdit={(text) => setText(text || undefined)}
          onEnter={() => text.trim() && (isApproval ? deny() : sendResult())}
        />
        {isApproval ? (
          <>
            <Button isBusy={isBusy} onClick={deny}>
              Deny
            </Button>
            <Button kind="primary" isBusy={isBusy} onClick={() => decide("allow")}>
              Allow
            </Button>
          </>
        ) : (
          <Button kind="primary" isBusy={isBusy} disabled={!text.trim()} onClick={sendResult}>
            Send result
          </Button>
        )}
      </footer>
    </section>
  );
}

/** A box that scrolls, and says so for as long as some of it is below. */
function ReadToEnd({ children }: { children: ReactNode }) {
  const box = useRef<HTMLElement>(null);
  const [hasMore, setMore] = useState(false);
  useEffect(() => {
    const element = box.current as HTMLElement;
    const measure = () => setMore(element.scrollHeight - element.scrollTop - element.clientHeight > 8);
    const sizes = new ResizeObserver(measure);
    for (const it of [element, ...element.children]) sizes.observe(it);
    element.onscroll = measure;
    return () => sizes.disconnect();
  }, []);
  return (
    <div className="question-input">
      <section ref={box} aria-label="Input">
        <div>{children}</div>
      </section>
      {hasMore && (
        <p className="note warn">
          <ArrowDown /> There is more below. Scroll down.
        </p>
      )}
    </div>
  );
}
