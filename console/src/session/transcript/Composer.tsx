import { ArrowUp, CircleStop, Play } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { post } from "../../api/client";
import { userMessage } from "../../api/entries";
import { useAction } from "../../api/queries";
import { useKeys } from "../../shell/useKeys";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import type { Feed } from "../log/feed";

/** What has been typed and not sent, by session. It outlasts a look at another view. */
const unsent = new Map<string, string>();

export function Composer({ feed, hint }: { feed: Feed; hint: string }) {
  const { status, stop, questions, usage } = feed.story;
  const [text, setText] = useState(unsent.get(feed.id) ?? "");
  const box = useRef<HTMLTextAreaElement>(null);
  const acting = useAction((act: () => Promise<unknown>) => act());
  const isBlocked = stop?.type === "requires_action";
  const blocker = questions.length ? "Answer first" : "Waiting for a worker";
  const canSend = text.trim() !== "" && !isBlocked && !acting.isPending;
  const isNew = !usage.steps.length && status === "idle";
  useEffect(() => {
    if (isNew) box.current?.focus();
  }, [isNew]);
  useKeys((key) => {
    if (key === "/") box.current?.focus();
    return key === "/";
  });

  const edit = (text: string) => {
    unsent.set(feed.id, text);
    setText(text);
  };
  const send = () => {
    if (!canSend) return;
    edit("");
    const putBack = () => edit(text + (unsent.get(feed.id) ?? ""));
    acting.mutate(() => feed.send(userMessage(text)), { onError: putBack });
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") box.current?.blur();
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  };

  return (
    <>
      <Problem error={acting.error} />
      <div className="composer">
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          placeholder={isBlocked ? blocker : hint}
          value={text}
          onChange={(event) => edit(event.target.value)}
          onKeyDown={onKeyDown}
        />
        {stop?.type === "paused" && (
          <Button icon={Play} onClick={() => acting.mutate(() => post(`/sessions/${feed.id}/resume`))}>
            Resume
          </Button>
        )}
        {(status !== "idle" || isBlocked) && (
          <Button icon={CircleStop} onClick={() => acting.mutate(() => feed.send({ type: "user.interrupt" }))}>
            Interrupt
          </Button>
        )}
        <Button icon={ArrowUp} className="button primary icon" aria-label="Send" disabled={!canSend} onClick={send} />
      </div>
    </>
  );
}
