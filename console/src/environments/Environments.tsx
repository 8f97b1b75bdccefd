import { Box } from "lucide-react";
import { useList } from "../api/queries";
import type { Environment } from "../api/types";
import { plural } from "../format";
import { Ago, Archived } from "../ui/Badge";
import { NewLink, useArchivedFilter } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

const COLUMNS: Column<Environment>[] = [
  {
    name: "Environment",
    cell: (it) => <Named name={it.name} detail={it.description} badge={<Archived item={it} />} />,
  },
  { name: "Network", cell: reach },
  { name: "Updated", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.updated_at} /> },
];

function reach({ config }: Environment) {
  if (config.type === "self_hosted") return "Self-hosted";
  if (config.networking.type === "unrestricted") return "Any public host";
  const { allowed_hosts: hosts, allow_package_managers, allow_mcp_servers } = config.networking;
  const allowed = [
    hosts.length > 0 && plural(hosts.length, "host"),
    allow_package_managers && "package registries",
    allow_mcp_servers && "MCP servers",
  ].filter(Boolean);
  return allowed.length ? `Only ${allowed.join(", ")}` : "None";
}

export function Environments() {
  const [filter, filterBox] = useArchivedFilter();
  const list = useList<Environment>("/environments", filter);
  const actions = (
    <>
      {filterBox}
      <NewLink href="/environments/new">New environment</NewLink>
    </>
  );
  const empty = (
    <Empty icon={Box} title="No environments yet">
      <p>Every session needs one.</p>
    </Empty>
  );
  return (
    <Page title="Environments" about="What a session's sandbox has installed, and what it may reach." actions={actions}>
      <ListTable list={list} columns={COLUMNS} href={(it) => `/environments/${it.id}`} empty={empty} />
    </Page>
  );
}
