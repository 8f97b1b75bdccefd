import { Download } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { ApiError, download } from "../api/client";
import { useGet } from "../api/queries";
import type { Session } from "../api/types";
import { compact, dollars, percent } from "../format";
import { visible } from "../text/Code";
import { Status } from "../ui/Badge";
import { IconButton } from "../ui/Button";
import { ArchiveButton, DeleteButton } from "../ui/Lifecycle";
import { Heading, Id } from "../ui/Page";
import { Problem } from "../ui/States";
import { compareLink } from "./compare/usePair";
import { CompactSession, EditSession } from "./EditSession";
import type { Feed } from "./log/feed";
import { useTitle } from "./title";
import { useSessionAction } from "./useSessionAction";

export function SessionHeading({ session, feed }: { session: Session; feed: Feed }) {
  const { id, agent, directory } = session;
  const title = visible(useTitle(session));
  const mayChange = !session.archived_at && !directory;
  const { total } = feed.story.usage;
  const path = `/sessions/${id}`;
  const exporting = useSessionAction(feed, () => download(`${path}/export`, { files: true }, `${id}.jsonl`));
  return (
    <>
      <Heading
        title={title}
        badge={feed.isLoaded && <Status of={feed.status} />}
        about={
          <>
            <Origins session={session} />
            <span className="minor">{agent.model.id}</span>
            {feed.isWhole && total.input > 0 && (
              <>
                <span className="minor">
                  <b>{compact(total.input)}</b> in, <b>{compact(total.output)}</b> out
                </span>
                <span className="minor">
                  <b>{percent(total.cacheHits)}</b> cached
                </span>
                <b className="minor">{dollars(total.dollars)}</b>
              </>
            )}
            <Id id={id} />
          </>
        }
        actions={
          <>
            {mayChange && <EditSession session={session} />}
            {mayChange && <CompactSession path={path} />}
            <IconButton
              icon={Download}
              label="Export session"
              isBusy={exporting.isPending}
              onClick={() => exporting.mutate()}
            />
            {mayChange && (
              <ArchiveButton path={path} noun="session">
                It stays readable, and takes no more messages.
              </ArchiveButton>
            )}
            {!directory && (
              <DeleteButton path={path} noun="session" goTo="/sessions">
                Its log and its files are erased.
              </DeleteButton>
            )}
          </>
        }
      />
      <Problem error={exporting.error} />
    </>
  );
}

/** Where it works, and what it came from. */
function Origins({
  session: { id, agent, directory, environment_id, deployment_id, forked_from },
}: {
  session: Session;
}) {
  return (
    <>
      {directory ? (
        <code>{visible(directory)}</code>
      ) : (
        <>
          <Link href={`/agents/${agent.id}`}>
            {agent.name} v{agent.version}
          </Link>
          <Origin noun="Environment" path={`/environments/${environment_id}`} />
        </>
      )}
      {deployment_id && <Origin noun="Deployment" path={`/deployments/${deployment_id}`} />}
      {forked_from && (
        <Origin noun="Fork of" path={`/sessions/${forked_from.session_id}`} search={`?event=${forked_from.event_id}`}>
          <Link href={compareLink(forked_from.session_id, id)}>Compare</Link>
        </Origin>
      )}
    </>
  );
}

function Origin({
  noun,
  path,
  search = "",
  children,
}: {
  noun: string;
  path: string;
  search?: string;
  children?: ReactNode;
}) {
  const { data, error } = useGet<Partial<Session> & { name?: string }>(path);
  if (error instanceof ApiError && error.status === 404) return <span>{noun} (deleted)</span>;
  if (!data) return null;
  return (
    <>
      <Link href={path + search} className="clipped origin">
        {noun} {visible(data.name ?? data.title ?? data.first_message ?? "an untitled session")}
      </Link>
      {children}
    </>
  );
}
