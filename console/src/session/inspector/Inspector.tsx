import { X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import type { Entry } from "../../api/entries";
import type { Session } from "../../api/types";
import { clock, json } from "../../format";
import { useKeys } from "../../shell/useKeys";
import { Code } from "../../text/Code";
import { Badge } from "../../ui/Badge";
import { Boundary } from "../../ui/Boundary";
import { IconButton, Segments } from "../../ui/Button";
import type { Feed } from "../log/feed";
import type { Selection } from "../selection";
import { FileBrowser } from "../views/FileBrowser";
import { Fork, Rewind } from "./GoBack";
import { Prompt } from "./Prompt";

const VIEWS = ["Model saw", "Files", "Raw"] as const;

interface Props {
  feed: Feed;
  session: Session;
  entry: Entry;
  selection: Selection;
}

/** The session as it was at one entry, and the ways back to it. */
export function Inspector({ feed, session, entry, selection }: Props) {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Model saw");
  const moment = feed.story.completed(entry);
  const close = () => selection.select(null);
  const aside = useRef<HTMLElement>(null);
  // The keyboard goes on from here while it is open, and afterwards from where it was.
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    aside.current?.focus();
    return () => {
      if (document.activeElement !== document.body) return;
      (opener?.isConnected ? opener : document.querySelector("main"))?.focus({ preventScroll: true });
    };
  }, []);
  useKeys((key) => {
    if (key === "Escape") close();
    return key === "Escape";
  });
  return (
    <aside ref={aside} tabIndex={-1} className="inspector" aria-label="Event">
      <header className="stack tight">
        <div className="row">
          <h2>Event {entry.position}</h2>
          <small className="grow clipped">
            <code>{entry.type}</code> at {clock(entry.processed_at)}
          </small>
          {feed.story.rewinds.isUndone(entry) && <Badge tone="warn">Undone</Badge>}
          <IconButton icon={X} label="Close the event" onClick={close} />
        </div>
        <div className="row wrap spread">
          <Segments label="View" options={VIEWS} value={view} onChange={setView} />
          <div className="row">
            {!session.directory && <Fork session={session} entry={moment} />}
            {!session.archived_at && !session.directory && <Rewind feed={feed} entry={moment} />}
          </div>
        </div>
      </header>
      <div className="scrolls stack">
        <Boundary key={view}>
          {view === "Model saw" && <Prompt {...{ feed, entry, selection }} />}
          {view === "Files" && <FileBrowser session={feed.id} event={entry.id} />}
          {view === "Raw" && <Code key={entry.id} text={json(entry)} look="boxed" />}
        </Boundary>
      </div>
    </aside>
  );
}
