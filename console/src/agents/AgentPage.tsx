import { LIVE, useGet } from "../api/queries";
import type { Agent } from "../api/types";
import { json } from "../format";
import { NewSession } from "../session/NewSession";
import { SessionTable } from "../session/Sessions";
import { Code } from "../text/Code";
import { Archived, Badge } from "../ui/Badge";
import { ArchiveButton } from "../ui/Lifecycle";
import { Id, Page, Tabs } from "../ui/Page";
import { Loaded } from "../ui/States";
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
  const actions = (
    <>
      <ArchiveButton path={path} noun="agent">
        Its sessions go on, no new one can use it, and its deployments are archived too.
      </ArchiveButton>
      <NewSession agent={id} />
    </>
  );
  return (
    <Loaded query={useGet<Agent>(path, {}, LIVE)}>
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
