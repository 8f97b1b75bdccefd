import { Webhook as Icon } from "lucide-react";
import { useList } from "../api/queries";
import type { Webhook } from "../api/types";
import { Badge } from "../ui/Badge";
import { NewLink } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

export function State({ webhook: { state, failing_since } }: { webhook: Webhook }) {
  if (state === "disabled") return <Badge tone="warn">Disabled</Badge>;
  return failing_since ? <Badge tone="bad">Failing</Badge> : <Badge tone="good">Enabled</Badge>;
}

const COLUMNS: Column<Webhook>[] = [
  { name: "Webhook", cell: (it) => <Named name={it.name || it.url} detail={it.name ? it.url : it.description} /> },
  { name: "State", cell: (it) => <State webhook={it} /> },
  { name: "Events", isNumber: true, isMinor: true, cell: (it) => it.enabled_events.length },
];

export function Webhooks() {
  const list = useList<Webhook>("/webhooks");
  const actions = <NewLink href="/webhooks/new">New webhook</NewLink>;
  const empty = (
    <Empty icon={Icon} title="No webhooks yet">
      <p>Each delivery is signed, and holds ids alone.</p>
    </Empty>
  );
  return (
    <Page title="Webhooks" about="Requests that tell your service what has happened here." actions={actions}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/webhooks/${it.id}`} empty={empty} />
    </Page>
  );
}
