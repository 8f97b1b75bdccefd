import { LIVE, useGet } from "../api/queries";
import type { Agent } from "../api/types";
import { DeploymentsUsing } from "../deployments/needs";
import { json } from "../format";
import { NewSession } from "../session/NewSession";
import { SessionTable } from "../session/SessionTable";
import { Code } from "../text/Code";
import { Archived, Badge } from "../ui/Badge";
import { ArchiveButton } from "../ui/Lifecycle";
import { Id, Page, Tabs } from "../ui/Page";
import { Loaded, NoSuchPage } from "../ui/States";
import { AgentForm, NewAgentForm } from "./AgentForm";
import { definitionOf } from "./definition";
import { firstChoice, useModels } from "./ModelInput";
import { Versions } from "./Versions";

export function NewAgentPage() {
  return (
    <Page title="New agent">
      <Loaded query={useModels()}>{({ data }) => <NewAgentForm model={firstChoice(data)} />}</Loaded>
    </Page>
  );
}

export function AgentPage({ id, tab = "definition" }: { id: string; tab?: string }) {
  const path = `/agents/${id}`;
  const tabs = ["Definition", "Versions", "Sessions"].map((name) => {
    return { name, href: `${path}/${name.toLowerCase()}`, isCurrent: name.toLowerCase() === tab };
  });
  const query = useGet<Agent>(path, {}, LIVE);
  if (!tabs.some((it) => it.isCurrent)) return <NoSuchPage />;
  const warning = <DeploymentsUsing id={id}>These deployments are archived with it:</DeploymentsUsing>;
  const actions = (
    <>
      <ArchiveButton path={path} noun="agent" name={query.data?.name} warning={warning}>
        Its sessions go on, and no new one can use it.
      </ArchiveButton>
      <NewSession agent={id} />
    </>
  );
  return (
    <Loaded query={query}>
      {(agent) => (
        <Page
          title={agent.name}
          badge={agent.archived_at ? <Archived item={agent} /> : <Badge>Version {agent.version}</Badge>}
          about={<Id id={id} />}
          actions={!agent.archived_at && actions}
        >
          <Tabs tabs={tabs} />
          {tab === "versions" && <Versions agent={agent} />}
          {tab === "sessions" && <SessionTable filter={{ agent_id: id }} />}
          {tab === "definition" &&
            (agent.archived_at ? <Code text={json(definitionOf(agent))} look="boxed" /> : <AgentForm agent={agent} />)}
        </Page>
      )}
    </Loaded>
  );
}
