import { useEffect, useRef } from "react";
import { useDraft, writeDraft } from "../api/drafts";
import { Button, CopyButton } from "./Button";

const nameOf = (path: string) => `${path} secret`;

/** Keeps a secret that the server has made for the object at `path`, in memory alone. A repeated request gets none. */
export function showOnce(path: string, secret: string | undefined) {
  writeDraft(nameOf(path), { secret }, null);
}

export function ShownOnce({ path, noun }: { path: string; noun: string }) {
  const [held, hold] = useDraft<{ secret?: string }>(nameOf(path));
  const section = useRef<HTMLElement>(null);
  useEffect(() => {
    if (held) section.current?.scrollIntoView({ block: "nearest" });
  }, [held]);
  if (!held) return null;
  const { secret } = held;
  return (
    <section ref={section} className="note warn wrap narrow" aria-label={`New ${noun}`} aria-live="polite">
      <span className="grow">
        {secret
          ? `Copy the ${noun} now. It is not shown again.`
          : `The answer that held the ${noun} was lost. Make another.`}
        {secret && <code className="whole">{secret}</code>}
      </span>
      {secret && <CopyButton text={secret} label={`Copy the ${noun}`} />}
      <Button onClick={() => hold(undefined)}>Done</Button>
    </section>
  );
}
