import { compact, count, dollars } from "../../format";
import { visible } from "../../text/Code";
import { Status } from "../../ui/Badge";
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
  return (
    <div className="scrolls stack">
      <Table items={[...story.threads.values()]} columns={columns} href={(it) => `/sessions/${id}?thread=${it.id}`} />
    </div>
  );
}
