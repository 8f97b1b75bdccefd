import { Redirect, Route, Router, Switch } from "wouter";
import { AgentPage, NewAgentPage } from "./agents/AgentPage";
import { Agents } from "./agents/Agents";
import { useKey } from "./api/key";
import { useGet } from "./api/queries";
import type { Paged, Session } from "./api/types";
import { NewDeploymentPage } from "./deployments/DeploymentForm";
import { DeploymentPage } from "./deployments/DeploymentPage";
import { Deployments } from "./deployments/Deployments";
import { DreamPage } from "./dreams/DreamPage";
import { Dreams } from "./dreams/Dreams";
import { NewDreamPage } from "./dreams/NewDreamPage";
import { EnvironmentPage, NewEnvironmentPage } from "./environments/EnvironmentPage";
import { Environments } from "./environments/Environments";
import { MemoryStorePage } from "./memory/MemoryStorePage";
import { MemoryStores } from "./memory/MemoryStores";
import { EvalPage } from "./quality/EvalPage";
import { Evals } from "./quality/Evals";
import { History } from "./quality/History";
import { HistoryRuns } from "./quality/HistoryRuns";
import { SprintPage } from "./quality/SprintPage";
import { Sprints } from "./quality/Sprints";
import { ComparePage } from "./session/compare/ComparePage";
import { SessionPage } from "./session/SessionPage";
import { Sessions } from "./session/Sessions";
import { Shell } from "./shell/Shell";
import { SignIn } from "./shell/SignIn";
import { SkillPage } from "./skills/SkillPage";
import { Skills } from "./skills/Skills";
import { QuickStart } from "./start/QuickStart";
import { Loaded, NoSuchPage } from "./ui/States";
import { Uploads } from "./uploads/Uploads";
import { VaultPage } from "./vaults/VaultPage";
import { Vaults } from "./vaults/Vaults";
import { NewWebhookPage, WebhookPage } from "./webhooks/WebhookPage";
import { Webhooks } from "./webhooks/Webhooks";

export function App() {
  if (!useKey()) return <SignIn />;
  return (
    <Router base="/console">
      <Shell>
        <Switch>
          <Route path="/" component={Home} />
          <Route path="/start" component={QuickStart} />
          <Route path="/sessions" component={Sessions} />
          <Route path="/sessions/compare" component={ComparePage} />
          <Route path="/sessions/:id/:tab?">{({ id, tab }) => <SessionPage key={id} id={id} tab={tab} />}</Route>
          <Route path="/agents" component={Agents} />
          <Route path="/agents/new" component={NewAgentPage} />
          <Route path="/agents/:id/:tab?">{({ id, tab }) => <AgentPage key={id} id={id} tab={tab} />}</Route>
          <Route path="/environments" component={Environments} />
          <Route path="/environments/new" component={NewEnvironmentPage} />
          <Route path="/environments/:id">{({ id }) => <EnvironmentPage key={id} id={id} />}</Route>
          <Route path="/vaults" component={Vaults} />
          <Route path="/vaults/:id">{({ id }) => <VaultPage key={id} id={id} />}</Route>
          <Route path="/memory" component={MemoryStores} />
          <Route path="/memory/:id/:memory?">
            {({ id, memory }) => <MemoryStorePage key={id} id={id} memory={memory} />}
          </Route>
          <Route path="/dreams" component={Dreams} />
          <Route path="/dreams/new" component={NewDreamPage} />
          <Route path="/dreams/:id">{({ id }) => <DreamPage key={id} id={id} />}</Route>
          <Route path="/uploads" component={Uploads} />
          <Route path="/skills" component={Skills} />
          <Route path="/skills/:id">{({ id }) => <SkillPage key={id} id={id} />}</Route>
          <Route path="/webhooks" component={Webhooks} />
          <Route path="/webhooks/new" component={NewWebhookPage} />
          <Route path="/webhooks/:id">{({ id }) => <WebhookPage key={id} id={id} />}</Route>
          <Route path="/deployments" component={Deployments} />
          <Route path="/deployments/new" component={NewDeploymentPage} />
          <Route path="/deployments/:id/:tab?">{({ id, tab }) => <DeploymentPage key={id} id={id} tab={tab} />}</Route>
          <Route path="/sprints" component={Sprints} />
          <Route path="/sprints/:id">{({ id }) => <SprintPage key={id} id={id} />}</Route>
          <Route path="/evals" component={Evals} />
          <Route path="/evals/:id/:tab?">{({ id, tab }) => <EvalPage key={id} id={id} tab={tab} />}</Route>
          <Route path="/history" component={History} />
          <Route path="/history/runs" component={HistoryRuns} />
          <Route component={NoSuchPage} />
        </Switch>
      </Shell>
    </Router>
  );
}

function Home() {
  const sessions = useGet<Paged<Session>>("/sessions", { limit: 1 }, { gcTime: 0 });
  return (
    <Loaded query={sessions}>{({ data }) => <Redirect replace to={data.length ? "/sessions" : "/start"} />}</Loaded>
  );
}
