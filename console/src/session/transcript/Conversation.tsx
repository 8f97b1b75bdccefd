import { MessageSquare } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type Entry, textOf } from "../../api/entries";
import { count } from "../../format";
import { Markdown } from "../../text/Markdown";
import { Empty, Spinner } from "../../ui/States";
import { VirtualList } from "../../ui/VirtualList";
import { need } from "../log/calls";
import type { Feed } from "../log/feed";
import type { Selection } from "../selection";
import { useStepKeys } from "../useStepKeys";
import { Composer } from "./Composer";
import { Question } from "./Question";
import { Row } from "./Row";

interface Props {
  feed: Feed;
  selection: Selection;
  /** By default the primary one. */
  thread?: string;
  isArchived?: boolean;
}

/** One thread's transcript, and below it what the reader can say or decide. */
export function Conversation({ feed, selection, thread: threadId, isArchived }: Props) {
  const { story } = feed;
  // Kept here, since a row that scrolls out of view is gone.
  const [unfolded, setUnfolded] = useState<Record<string, boolean>>({});
  const thread = story.threads.get(threadId ?? "") ?? story.threads.values().next().value;
  const rows = thread?.rows ?? [];
  const shown = story.calls.of(selection.event ?? "")?.use ?? story.entry(selection.event);
  const current = shown ? rows.lastIndexOf(shown) : -1;
  const choose = (entry: Entry) => selection.select(story.momentOf(entry));
  useStepKeys(rows, current, choose);
  // The history may bring an older question, which must not take this one's place under the pointer.
  const [asked, setAsked] = useState<string>();
  const { questions } = story;
  const question = questions.find((call) => call.use.id === asked) ?? questions[0];
  if (question && question.use.id !== asked) setAsked(question.use.id);

  return (
    <div className="conversation">
      {feed.history && (
        <p className="note" aria-busy>
          <Spinner /> {progressOf(feed)}
        </p>
      )}
      {thread?.parent && (
        <p className="note">
          <span className="grow">
            This is the thread of <b>{thread.name}</b>.
          </span>
          <Link href={`/sessions/${feed.id}`}>Back to the main thread</Link>
        </p>
      )}
      {rows.length || feed.queued.length ? (
        <VirtualList
          key={thread?.id}
          label="Transcript"
          items={rows}
          rowHeight={80}
          follows
          reveal={current}
          footer={!thread?.parent && <Unlogged feed={feed} />}
        >
          {(entry) => (
            <Row
              {...{ feed, entry }}
              isSelected={entry === shown}
              onInspect={() => choose(entry)}
              isOpen={unfolded[entry.id]}
              setOpen={(isOpen) => setUnfolded({ ...unfolded, [entry.id]: isOpen })}
            />
          )}
        </VirtualList>
      ) : (
        <Empty icon={MessageSquare} title="Nothing has been said yet" />
      )}
      <div className="dock">
        {!feed.isConnected && (
          <output className="note warn">
            <Spinner /> The connection was lost. Reconnecting…
          </output>
        )}
        {isArchived ? (
          <p className="note">This session is archived. Fork it from any event to go on.</p>
        ) : (
          <>
            {question && (
              <Question
                key={question.use.id + need(question)}
                feed={feed}
                call={question}
                more={questions.length - 1}
              />
            )}
            <Composer feed={feed} hint={thread?.parent ? "Send a message to the main thread" : "Send a message"} />
          </>
        )}
      </div>
    </div>
  );
}

export function progressOf({ history, story }: Feed) {
  return history ? `Reading the log: ${count(history.end)} of ${count(story.end)} events` : "Reading the log…";
}

/** What is on its way into the log. */
function Unlogged({ feed: { drafts, queued, story } }: { feed: Feed }) {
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
      {story.status !== "idle" && (
        <output className="turn working">
          <Spinner /> {story.status === "running" ? "Working…" : "Waiting to try again…"}
        </output>
      )}
      {waiting.map(({ id, content = [] }) => (
        <div key={id} className="turn">
          <div className="bubble queued">
            {textOf(content)} <small>Queued</small>
          </div>
        </div>
      ))}
    </div>
  );
}
