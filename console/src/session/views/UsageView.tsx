import { Coins } from "lucide-react";
import type { Session } from "../../api/types";
import { Columns, Legend } from "../../charts/Columns";
import { cents, compact, count, dollars, percent } from "../../format";
import { Figures, Section } from "../../ui/Page";
import { Empty } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import type { Story } from "../log/story";
import type { Spend } from "../log/usage";
import type { Selection } from "../selection";

const MOST_COLUMNS = 100;
const SERIES = ["Read from the cache", "Written to the cache", "Not cached", "Output"];

const COLUMNS: Column<[string, Spend]>[] = [
  { name: "Model", cell: ([name]) => <strong>{name}</strong> },
  { name: "Requests", isNumber: true, isMinor: true, cell: ([, it]) => count(it.requests) },
  { name: "Tokens in", isNumber: true, isMinor: true, cell: ([, it]) => count(it.input) },
  { name: "Cache hits", isNumber: true, cell: ([, it]) => percent(it.cacheHits) },
  { name: "Tokens out", isNumber: true, isMinor: true, cell: ([, it]) => count(it.output) },
  { name: "Cost", isNumber: true, cell: ([, it]) => dollars(it.dollars) },
];

export function UsageView({ story, session, selection }: { story: Story; session: Session; selection: Selection }) {
  const { total, steps, bySource } = story.usage;
  if (!steps.length) return <Empty icon={Coins} title="Nothing has been spent yet" />;
  const stride = Math.ceil(steps.length / MOST_COLUMNS);
  const columns = steps
    .filter((_, index) => index % stride === 0)
    .map(({ request, spend }, index) => ({
      label: count(index * stride + 1),
      title: `Request ${index * stride + 1}: ${count(spend.input)} in, ${count(spend.output)} out, ${dollars(spend.dollars)}`,
      parts: [spend.cacheRead, spend.cacheWritten, spend.uncached, spend.output],
      onClick: () => selection.select(request),
    }));
  const { budget, usage } = session;
  return (
    <div className="scrolls stack roomy">
      <Figures
        figures={{
          "Tokens in": count(total.input),
          "Tokens out": count(total.output),
          "Cache hits": percent(total.cacheHits),
          "Cost at list price": cents(usage.list_cost.amount),
          "Paid to providers": dollars(total.dollars),
          ...(budget && { Budget: `${cents(usage.list_cost.amount)} of ${cents(budget.max_list_cost.amount)}` }),
        }}
      />
      <Section title={`Tokens by request${stride > 1 ? `, one in ${stride}` : ""}`} aside={<Legend names={SERIES} />}>
        <Columns columns={columns} show={compact} />
      </Section>
      <Table items={[...bySource]} columns={COLUMNS} />
    </div>
  );
}
