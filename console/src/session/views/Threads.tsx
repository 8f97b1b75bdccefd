import { compact, count, dollars } from "../../format";
import { visible } from "../../text/Code";
import { Status } from "../../ui/Badge";
import { ArchiveButton } from "../../ui/Lifecycle";
import { type Column, Named, Table } from "../../ui/Table";
import type { Feed } from "../log/feed";
import type { Thread } from "../log/threads";
import { Spend } from "../log/usage";

export function Threads({ feed }: { feed: Feed }) {
  const { id, story } = feed;
  const spend = (thread: Thread) => story.usage.byThread.get(thread.id) ?? new Spend();
  const statusOf = (thread: Thread) => {
    if (!thread.parent) return feed.status;
    const status = story.threads.statusOf(thread);
    return feed.isOver && ["running", "rescheduling", "waiting"].includes(status) ? "cut_off" : status;
  };
  const columns: Column<Thread>[] = [
    {
      name: "Thread",
      cell: (it) => (
        <Named name={it.name} detail={it.task ? visible(it.task) : !it.parent && "The main thread"} wraps />
      ),
    },
    { name: "Status", cell: (it) => <Status of={statusOf(it)} /> },
    { name: "Begun by", isMinor: true, cell: (it) => story.threads.get(it.parent ?? "")?.name },
    { name: "Requests", isNumber: true, isMinor: true, cell: (it) => count(spend(it).requests) },
    { name: "Tokens in", isNumber: true, isMinor: true, cell: (it) => compact(spend(it).input) },
    { name: "Tokens out", isNumber: true, isMinor: true, cell: (it) => compact(spend(it).output) },
    { name: "Cost", isNumber: true, cell: (it) => dollars(spend(it).dollars) },
  ];
  const mayEnd = (it: Thread) => it.parent && !feed.isOver && statusOf(it) === "idle";
  const archive = (it: Thread) =>
    mayEnd(it) && (
      <ArchiveButton path={`/sessions/${id}/threads/${it.id}`} noun="thread" name={it.name}>
        It stays readable, and takes no more messages.
      </ArchiveButton>
    );
  if ([...story.threads.values()].some(mayEnd)) columns.push({ name: "Actions", isNumber: true, cell: archive });
  return (
    <div className="scrolls stack">
      <Table items={[...story.threads.values()]} columns={columns} href={(it) => `/sessions/${id}?thread=${it.id}`} />
    </div>
  );
}
