import { TriangleAlert } from "lucide-react";
import { useEffect } from "react";
import { Link, useSearchParams } from "wouter";
import { LIVE, useGet } from "../api/queries";
import type { Session } from "../api/types";
import { SessionResources } from "../resources/SessionResources";
import { Boundary } from "../ui/Boundary";
import { Tabs } from "../ui/Page";
import { Empty, Loaded, Waiting } from "../ui/States";
import { Inspector } from "./inspector/Inspector";
import { type Feed, useFeed } from "./log/feed";
import { SessionHeading } from "./SessionHeading";
import { useSelection } from "./selection";
import { Conversation, progressOf } from "./transcript/Conversation";
import { Egress } from "./views/Egress";
import { Files } from "./views/Files";
import { RawLog } from "./views/RawLog";
import { Threads } from "./views/Threads";
import { Timeline } from "./views/Timeline";
import { UsageView } from "./views/UsageView";
import { Workflows } from "./views/Workflows";

const TABS = ["Transcript", "Timeline", "Usage", "Threads", "Workflows", "Files", "Resources", "Egress", "Log"];

export function SessionPage({ id, tab = "transcript" }: { id: string; tab?: string }) {
  const feed = useFeed(id);
  const session = useGet<Session>(`/sessions/${id}`, {}, { ...LIVE, enabled: !feed.error });
  const archivedAt = session.data?.archived_at;
  useEffect(() => {
    if (archivedAt) feed.reread();
  }, [feed, archivedAt]);
  const selection = useSelection();
  const selected = feed.story.entry(selection.event);
  if (feed.error) {
    return (
      <Empty icon={TriangleAlert} title="This session cannot be shown">
        <p role="alert">{feed.error.message}</p>
        <Link href="/sessions">Go to the sessions</Link>
      </Empty>
    );
  }
  const threads = feed.story.threads.size;
  const tabs = TABS.filter((name) => name !== "Workflows" || feed.story.runs.size > 0).map((name) => ({
    name,
    href: `/sessions/${id}/${name.toLowerCase()}${selected ? `?event=${selected.id}` : ""}`,
    isCurrent: name.toLowerCase() === tab,
    count: name === "Threads" && feed.isWhole && threads > 1 ? threads : undefined,
  }));
  return (
    <Loaded query={session}>
      {(session) => (
        <div className="session">
          <SessionHeading session={session} feed={feed} />
          <Tabs tabs={tabs} />
          <div className="session-body">
            <div className="session-view">
              <Boundary key={tab}>
                <View {...{ tab, feed, session }} />
              </Boundary>
            </div>
            {selected && feed.isWhole && <Inspector {...{ feed, session, selection }} entry={selected} />}
          </div>
        </div>
      )}
    </Loaded>
  );
}

function View({ tab, feed, session }: { tab: string; feed: Feed; session: Session }) {
  const [search] = useSearchParams();
  const selection = useSelection();
  const { story, id } = feed;
  const needsOnlyTheEnd = tab === "egress" || (tab === "transcript" && !search.size);
  if (!(needsOnlyTheEnd ? feed.isLoaded : feed.isWhole)) return <Waiting>{progressOf(feed)}</Waiting>;
  switch (tab) {
    case "timeline":
      return <Timeline {...{ feed, selection }} />;
    case "usage":
      return <UsageView {...{ story, selection, session }} />;
    case "threads":
      return <Threads feed={feed} />;
    case "workflows":
      return <Workflows feed={feed} />;
    case "files":
      return <Files {...{ story, id }} />;
    case "resources":
      return <SessionResources session={session} />;
    case "egress":
      return <Egress id={id} />;
    case "log":
      return <RawLog {...{ story, selection }} />;
    default: {
      const thread = search.get("thread") ?? story.entry(selection.event)?.thread_id;
      return <Conversation {...{ feed, selection, thread }} />;
    }
  }
}
