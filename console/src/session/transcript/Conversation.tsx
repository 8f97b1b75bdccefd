import { useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import type { Entry } from "../../api/entries";
import { count } from "../../format";
import { Spinner } from "../../ui/States";
import { need } from "../log/calls";
import type { Feed } from "../log/feed";
import type { Selection } from "../selection";
import { useStepKeys } from "../useStepKeys";
import { Composer } from "./Composer";
import { Question } from "./Question";
import { Transcript } from "./Transcript";

interface Props {
  feed: Feed;
  selection: Selection;
  /** By default the main one. */
  thread?: string;
}

/** One thread's transcript, and below it what the reader can say or decide. */
export function Conversation({ feed, selection, thread: threadId }: Props) {
  const { story } = feed;
  const [, navigate] = useLocation();
  const thread = story.threads.get(threadId ?? "") ?? story.threads.main;
  const rows = thread?.rows ?? [];
  const selected = story.calls.of(selection.event)?.use ?? story.entry(selection.event);
  const choose = (entry: Entry) => selection.select(story.momentOf(entry));
  useStepKeys(rows, selected ? rows.lastIndexOf(selected) : -1, choose);
  // A message goes to the end of the main thread, and the reader with it.
  const showEnd = () => {
    if (thread?.parent || selected) navigate(`/sessions/${feed.id}`);
    feed.showEnd();
  };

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
      <Transcript key={`${thread?.id} ${feed.jumps}`} {...{ feed, thread, selected }} onInspect={choose} follows />
      <Dock
        feed={feed}
        hint={thread?.parent ? "Send a message to the main thread" : "Send a message"}
        onSent={showEnd}
      />
    </div>
  );
}

export function progressOf({ history, story }: Feed) {
  return history ? `Reading the log: ${count(history.end)} of ${count(story.end)} events` : "Reading the log…";
}

function Dock({ feed, ...composer }: { feed: Feed; hint: string; onSent: () => void }) {
  const dock = useRef<HTMLDivElement>(null);
  // The history may bring an older question, which must not take this one's place under the pointer.
  const [asked, setAsked] = useState<string>();
  const { questions } = feed.story;
  const question = questions.find((call) => call.use.id === asked) ?? questions[0];
  if (question && question.use.id !== asked) setAsked(question.use.id);
  return (
    <div ref={dock} className="dock" tabIndex={-1}>
      {!feed.isConnected && (
        <output className="note warn">
          <Spinner /> The connection was lost. Reconnecting…
        </output>
      )}
      {feed.isOver ? (
        <Closed feed={feed} />
      ) : (
        <>
          {question && (
            <Question
              key={question.use.id + need(question)}
              feed={feed}
              call={question}
              more={questions.length - 1}
              // Tab goes on to the next question from here, and no key answers that one unread.
              onAnswer={() => dock.current?.focus()}
            />
          )}
          <Composer feed={feed} {...composer} />
        </>
      )}
    </div>
  );
}

function Closed({ feed: { id, isArchived, state } }: { feed: Feed }) {
  if (isArchived) return <p className="note">This session is archived. Fork it from any event to go on.</p>;
  // Its directory is erased once it has been judged.
  const report = state?.definition.metadata?.eval_id;
  if (report) {
    return (
      <p className="note">
        <span>
          This is a run of <Link href={`/evals/${encodeURIComponent(report)}`}>an eval</Link>, and takes no messages.
        </span>
      </p>
    );
  }
  if (!state?.definition.place.directory) return <p className="note">This session worked in a copy, and has ended.</p>;
  return (
    <p className="note">
      <span>
        This session is not live. To go on, run <code>reinsman --resume {id}</code> in its directory.
      </span>
    </p>
  );
}
