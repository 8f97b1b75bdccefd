import { compact, count, dollars } from "../../format";
import { Status } from "../../ui/Badge";
import { type Column, Named, Table } from "../../ui/Table";
import type { Story, Thread } from "../log/story";
import { Spend } from "../log/usage";

export function Threads({ id, story }: { id: string; story: Story }) {
  const spend = (thread: Thread) => story.usage.byThread.get(thread.id) ?? new Spend();
  const origin = ({ parent }: Thread) => (parent ? `Begun by ${story.threads.get(parent)?.name}` : "The main thread");
  const columns: Column<Thread>[] = [
    { name: "Thread", cell: (it) => <Named name={it.name} detail={origin(it)} /> },
    { name: "Status", cell: (it) => <Status of={it.status} /> },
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
