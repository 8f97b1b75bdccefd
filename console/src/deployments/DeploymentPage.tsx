import { CalendarClock, Pause, Play } from "lucide-react";
import { Link } from "wouter";
import { isMissing, post } from "../api/client";
import { LIVE, useAction, useGet, useList } from "../api/queries";
import type { Deployment, DeploymentRun, Session } from "../api/types";
import { cents, date, words } from "../format";
import { StatusCell } from "../session/SessionTable";
import { Code } from "../text/Code";
import { Badge, Status } from "../ui/Badge";
import { Button } from "../ui/Button";
import { ArchiveButton } from "../ui/Lifecycle";
import { Figures, Id, Page, Section, Tabs } from "../ui/Page";
import { Empty, Loaded, NoSuchPage, Problem } from "../ui/States";
import { type Column, ListTable } from "../ui/Table";
import { DeploymentForm } from "./DeploymentForm";
import { nextRun, statusOf } from "./Deployments";
import { fieldsOf } from "./fields";
import { type Need, useNeeds } from "./needs";
import { NextTimes } from "./Schedule";

const COLUMNS: Column<DeploymentRun>[] = [
  { name: "Time", cell: (it) => date(it.created_at) },
  { name: "Trigger", isMinor: true, cell: (it) => words(it.trigger_context.type) },
  { name: "Result", cell: (it) => (it.session_id ? <Result run={it} /> : <Status of="failed" />) },
  {
    name: "Session",
    cell: (it) => it.error?.message ?? <Link href={`/sessions/${it.session_id}`}>Open the session</Link>,
  },
];

/** A run says only that its session was made. */
function Result({ run }: { run: DeploymentRun }) {
  // A page of old runs would otherwise make many requests a second.
  const isRecent = Date.now() - Date.parse(run.created_at) < 10 * 60_000;
  const { data, error } = useGet<Session>(
    `/sessions/${run.session_id}`,
    {},
    isRecent ? LIVE : { refetchInterval: 30_000 },
  );
  return isMissing(error) ? <Badge>Deleted</Badge> : data && <StatusCell session={data} />;
}

export function DeploymentPage({ id, tab }: { id: string; tab?: string }) {
  const deployment = useGet<Deployment>(`/deployments/${id}`, {}, LIVE);
  if (tab && tab !== "settings") return <NoSuchPage />;
  return <Loaded query={deployment}>{(it) => <View deployment={it} isEditing={!!tab && !it.archived_at} />}</Loaded>;
}

function View({ deployment, isEditing }: { deployment: Deployment; isEditing: boolean }) {
  const { id, name, description, archived_at, paused_reason } = deployment;
  const path = `/deployments/${id}`;
  const needs = useNeeds(deployment);
  const ended = archived_at ? [] : needs.filter((it) => it.ended);
  const acting = useAction((verb: string) => post(`${path}/${verb}`));
  const does = (verb: string) => ({ isBusy: acting.isPending, onClick: () => acting.mutate(verb) });
  const actions = (
    <>
      <ArchiveButton path={path} noun="deployment" name={name}>
        It never runs again. Its runs and their sessions stay.
      </ArchiveButton>
      {deployment.status === "paused" ? (
        <Button disabled={ended.length > 0} {...does("unpause")}>
          Unpause
        </Button>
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
      {description && <span>{description}</span>} <Id id={id} />
    </>
  );
  const tabs = [
    { name: "Overview", href: path, isCurrent: !isEditing },
    { name: "Settings", href: `${path}/settings`, isCurrent: isEditing },
  ];
  return (
    <Page title={name} badge={<Status of={statusOf(deployment)} />} about={about} actions={!archived_at && actions}>
      <Problem error={acting.error} />
      {ended.length > 0 && (
        <p className="note bad">
          It cannot run until its settings are changed:{" "}
          {ended.map((it) => `its ${it.kind.toLowerCase()} “${it.name}” is ${it.ended}`).join(", and ")}.
        </p>
      )}
      {paused_reason?.error && (
        <p className="note warn">
          A run failed and paused it: {words(paused_reason.error.type.replace(/_error$/, ""))}.
        </p>
      )}
      {!archived_at && <Tabs tabs={tabs} />}
      {isEditing ? <DeploymentForm deployment={deployment} /> : <Overview deployment={deployment} needs={needs} />}
    </Page>
  );
}

function Overview({ deployment, needs }: { deployment: Deployment; needs: Need[] }) {
  const { id, agent, schedule, budget, resources } = deployment;
  const runs = useList<DeploymentRun>("/deployment_runs", { deployment_id: id, limit: 20 }, LIVE);
  const { message, events } = fieldsOf(deployment);
  return (
    <>
      <Figures
        figures={{
          Schedule: schedule ? <code>{schedule.expression}</code> : "None",
          "Last scheduled run": schedule?.last_run_at ? date(schedule.last_run_at) : "–",
          "Next run": nextRun(deployment),
          "Budget of each session": budget ? cents(budget.max_list_cost.amount) : "No limit",
        }}
      />
      <div className="columns">
        <section className="pane" aria-label="What it uses">
          <header>What it uses</header>
          <dl className="facts padded">
            {needs.map(({ kind, id, name, href, ended }, index) => (
              <div key={index}>
                <dt>{kind}</dt>
                <dd>
                  {ended === "deleted" ? name : <Link href={href}>{name}</Link>}{" "}
                  {id === agent.id && `v${agent.version} `}
                  {ended && <Badge tone="bad">{words(ended)}</Badge>}
                </dd>
              </div>
            ))}
            {resources.map(
              ({ url }, index) =>
                url && (
                  <div key={index}>
                    <dt>Repository</dt>
                    <dd>{url}</dd>
                  </div>
                ),
            )}
          </dl>
        </section>
        {schedule && statusOf(deployment) === "active" && <NextTimes schedule={schedule} />}
      </div>
      <Section title="Each session begins with">
        <Code text={events || message} lines={12} look="boxed" />
      </Section>
      <Section title="Runs">
        <ListTable list={runs} columns={COLUMNS} empty={<Empty icon={CalendarClock} title="It has not run yet" />} />
      </Section>
    </>
  );
}
