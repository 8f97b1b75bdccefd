import { MessageSquare } from "lucide-react";
import { useState } from "react";
import type { Entry } from "../../api/entries";
import { Markdown } from "../../text/Markdown";
import { Empty, Spinner } from "../../ui/States";
import { VirtualList } from "../../ui/VirtualList";
import type { Feed } from "../log/feed";
import type { Thread } from "../log/threads";
import { Bubble, Row } from "./Row";

interface Props {
  feed: Feed;
  thread?: Thread;
  selected?: Entry;
  onInspect: (row: Entry) => void;
  /** Starts at the end, and stays there. */
  follows?: boolean;
}

/** What one thread said and did. */
export function Transcript({ feed, thread, selected, onInspect, follows }: Props) {
  // Kept here, since a row that scrolls out of view is gone.
  const [unfolded, setUnfolded] = useState<Record<string, boolean>>({});
  const rows = thread?.rows ?? [];
  if (!rows.length && !feed.queued.length) return <Empty icon={MessageSquare} title="Nothing has been said yet" />;
  return (
    <VirtualList
      label="Transcript"
      items={rows}
      rowHeight={80}
      follows={follows}
      reveal={selected ? rows.lastIndexOf(selected) : -1}
      footer={!thread?.parent && <Unlogged feed={feed} />}
    >
      {(entry) => (
        <Row
          {...{ feed, entry }}
          isSelected={entry === selected}
          onInspect={() => onInspect(entry)}
          isOpen={unfolded[entry.id]}
          setOpen={(isOpen) => setUnfolded({ ...unfolded, [entry.id]: isOpen })}
        />
      )}
    </VirtualList>
  );
}

/** What is on its way into the log. */
function Unlogged({ feed: { drafts, queued, story, isOver } }: { feed: Feed }) {
  const writing = [...drafts].filter(([id, draft]) => draft.text && !story.entry(id));
  const waiting = queued.filter(({ id, type }) => type === "user.message" && !story.entry(id));
  return (
    <div className="unlogged">
      {writing.map(([id, { text }]) => (
        <div key={id} className="turn" aria-busy>
          <div className="said">
            <Markdown text={text} />
          </div>
        </div>
      ))}
      {story.status !== "idle" && !isOver && (
        <output className="turn working">
          <Spinner /> {story.status === "running" ? "Working…" : "Waiting to try again…"}
        </output>
      )}
      {waiting.map(({ id, content = [] }) => (
        <div key={id} className="turn queued">
          <Bubble content={content}>
            <small>Queued</small>
          </Bubble>
        </div>
      ))}
    </div>
  );
}
