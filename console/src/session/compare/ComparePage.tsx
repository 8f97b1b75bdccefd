import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { useGet } from "../../api/queries";
import type { Session } from "../../api/types";
import { count, dollars, duration, signed } from "../../format";
import { visible } from "../../text/Code";
import { Status } from "../../ui/Badge";
import { Segments } from "../../ui/Button";
import { Heading } from "../../ui/Page";
import { Problem, Waiting } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import { type Feed, useFeed } from "../log/feed";
import type { Story } from "../log/story";
import { useTitle } from "../title";
import { progressOf } from "../transcript/Conversation";
import { Transcript } from "../transcript/Transcript";
import { Files } from "../views/Files";

const VIEWS = ["Transcripts", "Files", "Figures"] as const;

interface Figure {
  name: string;
  of: (story: Story) => number;
  show: (value: number) => string;
}

const FIGURES: Figure[] = [
  { name: "Requests", of: (it) => it.usage.total.requests, show: count },
  { name: "Calls", of: (it) => it.calls.count, show: count },
  { name: "Tokens in", of: (it) => it.usage.total.input, show: count },
  { name: "Tokens out", of: (it) => it.usage.total.output, show: count },
  { name: "Time", of: (it) => it.spans.now, show: duration },
  { name: "Paid to providers", of: (it) => it.usage.total.dollars, show: dollars },
];

/** Two sessions side by side. */
export function ComparePage() {
  const [search] = useSearchParams();
  const [view, setView] = useState<(typeof VIEWS)[number]>("Transcripts");
  const left = useFeed(search.get("left") ?? "");
  const right = useFeed(search.get("right") ?? "");
  const columns: Column<Figure>[] = [
    { name: "Figure", cell: (it) => it.name },
    { name: "A", isNumber: true, cell: (it) => it.show(it.of(left.story)) },
    { name: "B", isNumber: true, cell: (it) => it.show(it.of(right.story)) },
    { name: "B less A", isNumber: true, cell: (it) => signed(it.of(right.story) - it.of(left.story), it.show) },
  ];
  return (
    <div className="session">
      <Heading title="Compare" actions={<Segments label="View" options={VIEWS} value={view} onChange={setView} />} />
      <div className="sides" data-view={view}>
        <Side key={`A ${left.id}`} letter="A" feed={left} view={view} />
        <Side key={`B ${right.id}`} letter="B" feed={right} view={view} />
      </div>
      {view === "Figures" && (
        <div className="scrolls stack">
          {left.isWhole && right.isWhole && <Table items={FIGURES} columns={columns} />}
        </div>
      )}
    </div>
  );
}

function Side({ letter, feed, view }: { letter: string; feed: Feed; view: (typeof VIEWS)[number] }) {
  const { id, story } = feed;
  const session = useGet<Session>(`/sessions/${id}`).data;
  const [, navigate] = useLocation();
  const isShown = feed.isWhole && !feed.error;
  return (
    <section className="session-view" aria-label={`Session ${letter}`}>
      <header className="toolbar row">
        <h2>{letter}</h2>
        {session && <Name session={session} />}
        {isShown && <Status of={feed.status} />}
      </header>
      <Problem error={feed.error} />
      {!feed.isWhole && !feed.error && <Waiting>{progressOf(feed)}</Waiting>}
      {isShown && view === "Files" && <Files {...{ id, story }} />}
      {isShown && view === "Transcripts" && (
        <div className="conversation">
          <Transcript
            feed={feed}
            thread={story.threads.main}
            onInspect={(row) => navigate(`/sessions/${id}?event=${story.momentOf(row)}`)}
          />
        </div>
      )}
    </section>
  );
}

function Name({ session }: { session: Session }) {
  return (
    <span className="grow clipped">
      <Link href={`/sessions/${session.id}`}>{visible(useTitle(session))}</Link>{" "}
      <span className="muted">{session.agent.model.id}</span>
    </span>
  );
}
