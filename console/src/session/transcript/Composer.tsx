import { ArrowUp, CircleStop, Play } from "lucide-react";
import { useEffect, useRef } from "react";
import { post } from "../../api/client";
import { readDraft, useDraft } from "../../api/drafts";
import { userMessage } from "../../api/entries";
import { useKeys } from "../../shell/useKeys";
import { Button } from "../../ui/Button";
import { Problem } from "../../ui/States";
import type { Feed } from "../log/feed";
import { useSessionAction } from "../useSessionAction";
import { TextBox } from "./TextBox";

export function Composer({ feed, hint, onSent }: { feed: Feed; hint: string; onSent: () => void }) {
  const { status, stop, questions, usage } = feed.story;
  const draft = `message ${feed.id}`;
  const [text = "", setText] = useDraft<string>(draft);
  const box = useRef<HTMLTextAreaElement>(null);
  const isBlocked = stop?.type === "requires_action";
  const blocker = questions.length ? "Answer first" : "Waiting for a worker";
  const canSend = text.trim() !== "" && !isBlocked;
  const isNew = !usage.steps.length && status === "idle";
  useEffect(() => {
    if (isNew) box.current?.focus();
  }, [isNew]);
  useKeys((key) => {
    if (key === "/") box.current?.focus();
    return key === "/";
  });

  // The draft stays until the server has the message, and what was typed meanwhile stays after that.
  const sending = useSessionAction(feed, async (sent: string) => {
    await feed.send(userMessage(sent));
    const now = readDraft<string>(draft) ?? "";
    if (now.startsWith(sent)) setText(now.slice(sent.length) || undefined);
    onSent();
  });
  const steering = useSessionAction(feed, (act: () => Promise<unknown>) => act());
  // Each of these buttons leaves the page or is disabled once it has acted.
  const press = (act: () => unknown) => () => {
    box.current?.focus();
    act();
  };
  const send = () => canSend && sending.mutate(text);
  const resume = () => steering.mutate(() => post(`/sessions/${feed.id}/resume`));
  const interrupt = () => steering.mutate(() => feed.send({ type: "user.interrupt" }));
  const edit = (text: string) => {
    setText(text || undefined);
    if (sending.error) sending.reset();
  };

  return (
    <>
      <Problem error={sending.error ?? steering.error} />
      <div className="composer">
        <TextBox
          ref={box}
          label="Message"
          placeholder={isBlocked ? blocker : hint}
          value={text}
          onEdit={edit}
          onEnter={send}
        />
        {stop?.type === "paused" && (
          <Button icon={Play} isBusy={steering.isPending} onClick={press(resume)}>
            Resume
          </Button>
        )}
        {(status !== "idle" || isBlocked) && (
          <Button icon={CircleStop} isBusy={steering.isPending} onClick={press(interrupt)}>
            Interrupt
          </Button>
        )}
        <Button
          icon={ArrowUp}
          className="button primary icon"
          aria-label="Send"
          disabled={!canSend}
          isBusy={sending.isPending}
          onClick={press(send)}
        />
      </div>
    </>
  );
}
