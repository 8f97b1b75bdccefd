import { CalendarClock, Pause, Play } from "lucide-react";
import { Link } from "wouter";
import { post } from "../api/client";
import { type Block, textOf } from "../api/entries";
import { LIVE, useAction, useGet, useList } from "../api/queries";
import type { Agent, Deployment, DeploymentRun, Environment } from "../api/types";
import { date, json, words } from "../format";
import { Code } from "../text/Code";
import { Badge, Status } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Figures, Id, Page, Section } from "../ui/Page";
import { Empty, Loaded, Problem } from "../ui/States";
import { type Column, ListTable } from "../ui/Table";
import { nextRun, statusOf } from "./Deployments";

const COLUMNS: Column<DeploymentRun>[] = [
  { name: "Time", cell: (it) => date(it.created_at) },
  { name: "Trigger", isMinor: true, cell: (it) => words(it.trigger_context.type) },
  { name: "Result", cell: (it) => (it.error ? <Status of="failed" /> : <Badge tone="good">Started</Badge>) },
  {
    name: "Session",
    cell: (it) => it.error?.message ?? <Link href={`/sessions/${it.session_id}`}>Open the session</Link>,
  },
];

export function DeploymentPage({ id }: { id: string }) {
  const deployment = useGet<Deployment>(`/deployments/${id}`, {}, LIVE);
  return <Loaded query={deployment}>{(deployment) => <View deployment={deployment} />}</Loaded>;
}

function View({ deployment }: { deployment: Deployment }) {
  const { id, schedule, environment_id, paused_reason } = deployment;
  const runs = useList<DeploymentRun>("/deployment_runs", { deployment_id: id }, LIVE);
  const agent = useGet<Agent>(`/agents/${deployment.agent.id}`).data;
  const environment = useGet<Environment>(`/environments/${environment_id}`).data;
  const acting = useAction((verb: string) => post(`/deployments/${id}/${verb}`));
  const does = (verb: string) => ({ disabled: acting.isPending, onClick: () => acting.mutate(verb) });
  const actions = (
    <>
      {deployment.status === "paused" ? (
        <Button {...does("unpause")}>Unpause</Button>
      ) : (
        <Button icon={Pause} {...does("pause")}>
          Pause
        </Button>
      )}
      <Button icon={Play} kind="primary" {...does("run")}>
        Run now
      </Button>
    </>
  );
  const about = (
    <>
      <Link href={`/agents/${deployment.agent.id}`}>
        {agent?.name ?? "Agent"} v{deployment.agent.version}
      </Link>
      <Link href={`/environments/${environment_id}`}>{environment?.name ?? "Environment"}</Link>
      <Id id={id} />
    </>
  );
  const opening = deployment.initial_events.map((it) => textOf((it.content as Block[] | undefined) ?? []) || json(it));
  return (
    <Page
      title={deployment.name}
      badge={<Status of={statusOf(deployment)} />}
      about={about}
      actions={!deployment.archived_at && actions}
    >
      <Problem error={acting.error} />
      {paused_reason?.error && (
        <p className="note warn">A run failed and paused it: {words(paused_reason.error.type)}.</p>
      )}
      {schedule && (
        <Figures
          figures={{
            Schedule: <code>{schedule.expression}</code>,
            "Time zone": schedule.timezone,
            "Last scheduled run": schedule.last_run_at ? date(schedule.last_run_at) : "–",
            "Next run": nextRun(deployment),
          }}
        />
      )}
      <Section title="Each session begins with">
        <Code text={opening.join("\n\n")} lines={12} look="boxed" />
      </Section>
      <Section title="Runs">
        <ListTable list={runs} columns={COLUMNS} empty={<Empty icon={CalendarClock} title="It has not run yet" />} />
      </Section>
    </Page>
  );
}
