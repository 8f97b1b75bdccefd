import { Download, Pencil } from "lucide-react";
import { Link } from "wouter";
import { download } from "../api/client";
import { useAction } from "../api/queries";
import type { Session } from "../api/types";
import { compact, dollars, percent } from "../format";
import { Status } from "../ui/Badge";
import { IconButton } from "../ui/Button";
import { FormButton } from "../ui/Dialog";
import { Input } from "../ui/Fields";
import { editing } from "../ui/Form";
import { ArchiveButton, DeleteButton } from "../ui/Lifecycle";
import { Heading, Id } from "../ui/Page";
import { Problem } from "../ui/States";
import type { Feed } from "./log/feed";
import { budgetOf } from "./NewSession";
import { statusOf, useTitle } from "./Sessions";
import { restingStatus } from "./status";

export function SessionHeading({ session, feed }: { session: Session; feed: Feed }) {
  const { id, agent, directory } = session;
  const mayChange = !session.archived_at && !directory;
  const { total } = feed.story.usage;
  const path = `/sessions/${id}`;
  const exporting = useAction(() => download(`${path}/export`, { files: true }, `${id}.jsonl`));
  return (
    <>
      <Heading
        title={useTitle(session)}
        badge={<Status of={feed.isLoaded && !session.archived_at ? liveStatus(feed) : statusOf(session)} />}
        about={
          <>
            {directory ? (
              <code>{directory}</code>
            ) : (
              <Link href={`/agents/${agent.id}`}>
                {agent.name} v{agent.version}
              </Link>
            )}
            <span className="minor">{agent.model.id}</span>
            {feed.isWhole && total.input > 0 && (
              <>
                <span className="minor">
                  <b>{compact(total.input)}</b> in, <b>{compact(total.output)}</b> out
                </span>
                <span className="minor">
                  <b>{percent(total.cacheHits)}</b> cached
                </span>
                <b>{dollars(total.dollars)}</b>
              </>
            )}
            <Id id={id} />
          </>
        }
        actions={
          <>
            {mayChange && <Edit session={session} />}
            <IconButton icon={Download} label="Export session" onClick={() => exporting.mutate()} />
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

function liveStatus({ isConnected, story: { questions, status, stop } }: Feed) {
  if (!isConnected) return "reconnecting";
  if (questions.length) return "waiting_for_you";
  if (status !== "idle") return status;
  return stop?.type === "requires_action" ? "waiting_for_a_worker" : restingStatus(stop);
}

function Edit({ session }: { session: Session }) {
  const form = editing(
    `/sessions/${session.id}`,
    session,
    ({ title, budget }) => ({
      title: title ?? "",
      budget: budget ? String(Number(budget.max_list_cost.amount) / 100) : "",
    }),
    ({ title, budget }) => ({ title: title.trim() || null, budget: budgetOf(budget) }),
  );
  return (
    <FormButton label="Edit session" action="Save" icon={Pencil} look="icon" {...form}>
      <Input label="Title" name="title" />
      {session.budget && <Input label="Budget in dollars" name="budget" type="number" step="0.01" />}
    </FormButton>
  );
}
