import { Check } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import { firstChoice, ModelInput, useModels } from "../agents/ModelInput";
import { post } from "../api/client";
import { useDraft } from "../api/drafts";
import { userMessage } from "../api/entries";
import { useAll } from "../api/queries";
import type { Environment, Stored } from "../api/types";
import { useFeed } from "../session/log/feed";
import { Conversation } from "../session/transcript/Conversation";
import { Source } from "../text/Source";
import { Button, CopyButton, Segments } from "../ui/Button";
import { useEdits } from "../ui/edits";
import { Input, Select, TextArea } from "../ui/Fields";
import { Form } from "../ui/Form";
import { Page } from "../ui/Page";
import { Loaded, Problem, Waiting } from "../ui/States";
import { example, LANGUAGES, type Language } from "./examples";
import { agentBody, environmentBody, freeName, NETWORKS, type Plan } from "./plan";

const SUGGESTED = {
  name: "Assistant",
  system: "You are a careful engineer. Check your work.",
  network: "registries",
  message: "Write a script that prints ten primes, and run it.",
};

export function QuickStart() {
  const models = useModels();
  const environments = useAll<Environment>("/environments");
  return (
    <Page title="Quick start" about="Three steps to an agent that works in a sandbox.">
      <Loaded query={models}>
        {({ data }) => (
          <Loaded query={environments}>
            {(taken) => <Steps model={firstChoice(data)} unusedName={freeName(taken)} />}
          </Loaded>
        )}
      </Loaded>
    </Page>
  );
}

function Steps({ model, unusedName }: { model: string; unusedName: string }) {
  const suggested: Plan = { ...SUGGESTED, model, environment: unusedName };
  // The ids of what the steps have made so far, and what they were given.
  const [progress, setProgress] = useDraft<{ made: string[]; plan: Plan }>("/start progress");
  const { made, plan: initial } = progress ?? { made: [], plan: suggested };
  const plan = useEdits("/start", initial).values;
  const [language, setLanguage] = useState<Language>("Python");
  const [agent, environment_id, session] = made;
  const making = (path: string, body: object) => ({
    draft: "/start",
    initial,
    submit: async () => setProgress({ made: [...made, (await post<Stored>(path, body)).id], plan }),
  });
  const title = [...plan.message].slice(0, 80).join("");
  const task = { agent, environment_id, title, initial_events: [userMessage(plan.message)] };
  // Once the environment has been made here, the code would be refused its name.
  const code = example(language, environment_id ? { ...plan, environment: unusedName } : plan, made.length + 1);

  return (
    <div className="columns quick-start">
      <ol className="stack">
        <Step
          number={1}
          done={made.length}
          title="Create an agent"
          result={<Link href={`/agents/${agent}`}>{plan.name}</Link>}
        >
          <Form action="Create agent" {...making("/agents", agentBody(plan))}>
            <div className="columns">
              <Input label="Name" name="name" required />
              <ModelInput />
            </div>
            <TextArea label="System prompt" name="system" />
          </Form>
        </Step>
        <Step
          number={2}
          done={made.length}
          title="Give it an environment"
          result={<Link href={`/environments/${environment_id}`}>{plan.environment}</Link>}
        >
          <Form action="Create environment" {...making("/environments", environmentBody(plan))}>
            <div className="columns">
              <Input label="Name" autoFocus name="environment" path="name" required />
              <Select label="Network" name="network">
                {Object.entries(NETWORKS).map(([value, { text }]) => (
                  <option key={value} value={value}>
                    {text}
                  </option>
                ))}
              </Select>
            </div>
          </Form>
        </Step>
        <Step
          number={3}
          done={made.length}
          title="Send it a task"
          result={<Link href={`/sessions/${session}`}>Open the session</Link>}
        >
          <Form action="Start session" {...making("/sessions", task)}>
            <TextArea label="Task" autoFocus name="message" path="initial_events" required />
          </Form>
        </Step>
        {session && <FirstSession id={session} />}
        {agent && (
          <li>
            <Button kind="quiet" onClick={() => setProgress(undefined)}>
              Start again
            </Button>
          </li>
        )}
      </ol>
      <section className="pane" aria-label="SDK code">
        <header className="row">
          <span className="grow">With the SDK</span>
          <Segments label="Language" options={LANGUAGES} value={language} onChange={setLanguage} />
          <CopyButton text={code} label="Copy the code" />
        </header>
        <Source text={code} />
      </section>
    </div>
  );
}

interface StepProps {
  number: number;
  /** How many steps are. */
  done: number;
  title: string;
  result: ReactNode;
  children: ReactNode;
}

function Step({ number, done, title, result, children }: StepProps) {
  const [isDone, isCurrent] = [number <= done, number === done + 1];
  return (
    <li className="card stack step" aria-current={isCurrent && "step"} data-done={isDone || undefined}>
      <header className="row">
        <span className="step-number">{isDone ? <Check aria-label="Done" /> : number}</span>
        <h2 className="grow">{title}</h2>
        {isDone && result}
      </header>
      {isCurrent && children}
    </li>
  );
}

function FirstSession({ id }: { id: string }) {
  const feed = useFeed(id);
  const [, navigate] = useLocation();
  const selection = { event: null, select: (event: string | null) => navigate(`/sessions/${id}?event=${event}`) };
  return (
    <li className="card first-session">
      <Problem error={feed.error} />
      {feed.isLoaded ? <Conversation feed={feed} selection={selection} /> : <Waiting />}
    </li>
  );
}
