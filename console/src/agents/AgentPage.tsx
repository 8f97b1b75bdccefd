import { useState } from "react";
import { useLocation } from "wouter";
import { post } from "../api/client";
import { useGet } from "../api/queries";
import type { Agent, AgentDefinition } from "../api/types";
import { json } from "../format";
import { NewSession } from "../session/NewSession";
import { SessionTable } from "../session/Sessions";
import { Code } from "../text/Code";
import { Archived, Badge } from "../ui/Badge";
import { Button } from "../ui/Button";
import { ArchiveButton } from "../ui/Lifecycle";
import { Id, Page, Tabs } from "../ui/Page";
import { Loaded } from "../ui/States";
import { AgentForm } from "./AgentForm";
import { blankAgent, definitionOf, updateFrom } from "./definition";
import { firstChoice, useModels } from "./ModelInput";
import { Versions } from "./Versions";

export function NewAgentPage() {
  const [, navigate] = useLocation();
  const save = async (draft: AgentDefinition) => navigate(`/agents/${(await post<Agent>("/agents", draft)).id}`);
  return (
    <Page title="New agent">
      <Loaded query={useModels()}>
        {({ data }) => <AgentForm isNew initial={blankAgent(firstChoice(data))} save={save} />}
      </Loaded>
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
    <Loaded query={useGet<Agent>(path, {}, { gcTime: 0 })}>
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
            (agent.archived_at ? <Code text={json(definitionOf(agent))} look="boxed" /> : <Editor latest={agent} />)}
        </Page>
      )}
    </Loaded>
  );
}

/** It holds on to the version that it began from, so that someone else's change is not overwritten unseen. */
function Editor({ latest }: { latest: Agent }) {
  const [base, setBase] = useState(latest);
  const save = async (draft: AgentDefinition) =>
    setBase(await post<Agent>(`/agents/${base.id}`, { ...updateFrom(base, draft), version: base.version }));
  return (
    <>
      {latest.version > base.version && (
        <p className="note warn narrow">
          <span className="grow">This agent has been changed elsewhere.</span>
          <Button onClick={() => setBase(latest)}>Start from version {latest.version}</Button>
        </p>
      )}
      <AgentForm key={base.version} initial={definitionOf(base)} save={save} />
    </>
  );
}
