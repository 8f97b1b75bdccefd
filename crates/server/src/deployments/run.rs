//! Running a deployment. The run, its session and the next time on the schedule are one transaction.

use std::time::Duration;

use reinsman_protocol::{DeploymentId, DeploymentRunId, SessionId, Timestamp};
use reinsman_resources::outbox::Notice;
use reinsman_store::{Document, Record, Write};
use serde_json::json;

use super::{
    Deployment,
    failure::RunError,
    runs::{Run, Trigger},
};
use crate::{
    App,
    documents::{Shown, Stored},
    due,
    http::{Commit, Error, Id, Result},
    resources::ResourceWrites,
    tenants::Tenants,
};

/// A time that passed while no node was up is made up for only this long. After that it is a run that failed.
const MAX_DELAY: Duration = Duration::from_secs(10 * 60);
/// For this long, a fault of the server's own is waited out and not recorded.
const RETRY_FOR: Duration = Duration::from_secs(5 * 60);
const AT_ONCE: usize = 16;

pub(crate) async fn run_schedules(tenants: Tenants) {
    due::run(tenants, Deployment::KIND, AT_ONCE, on_schedule).await;
}

pub(super) async fn by_hand(app: App, Id(id): Id<DeploymentId>, commit: Commit) -> Result<Shown<Run>> {
    let deployment = Stored::<Deployment>::find_live(&app, &id.to_string()).await?;
    PendingRun { app: &app, id, deployment, scheduled_at: None }.start(&commit).await
}

async fn on_schedule(app: App, record: Record) -> Result<()> {
    let now = Timestamp::now();
    let due_at = due::time_of(&record).unwrap_or_default();
    let mut deployment = Stored::<Deployment>::read(record)?;
    let id = deployment.record.id.parse().map_err(Error::bad_request)?;
    let commit = Commit::without_request(&app);
    let schedule = deployment.document.schedule.as_ref();
    let oldest = now - MAX_DELAY;
    if due_at <= oldest {
        deployment.record = due::set(deployment.record, schedule.and_then(|it| it.after(oldest).next()));
        let missed = PendingRun { app: &app, id, deployment, scheduled_at: Some(due_at) };
        return missed.record(&commit, Vec::new(), Err(RunError::missed(oldest))).await.map(drop);
    }
    let earliest = due_at - Duration::from_micros(1);
    let scheduled_at = schedule.and_then(|it| it.after(earliest).take_while(|time| *time <= now).last());
    deployment.record = due::set(deployment.record, schedule.and_then(|it| it.after(now).next()));
    if scheduled_at.is_none() {
        return Ok(app.store().commit(vec![Write::Replace(deployment.record)]).await?);
    }
    PendingRun { app: &app, id, deployment, scheduled_at }.start(&commit).await.map(drop)
}

struct PendingRun<'a> {
    app: &'a App,
    id: DeploymentId,
    deployment: Stored<Deployment>,
    /// `None` for a run by hand, which leaves the deployment as it is and is not announced.
    scheduled_at: Option<Timestamp>,
}

impl PendingRun<'_> {
    async fn start(&self, commit: &Commit) -> Result<Shown<Run>> {
        let template = &self.deployment.document.template;
        let mut pending = ResourceWrites::default();
        let started = async {
            let prepared = template.prepare(self.app, self.id, &mut pending).await?;
            self.record(commit, prepared.writes, Ok((prepared.session.id, prepared.session.created_at))).await
        };
        let started = started.await;
        match self.app.services.blobs.or_discard(pending.blobs, started).await {
            Err(error) if self.is_worth_recording(&error) => {
                let failure = RunError::explain(self.app, template, &error).await?;
                self.record(commit, Vec::new(), Err(failure)).await
            }
            reply => reply,
        }
    }

    /// A conflict means that another node was quicker.
    fn is_worth_recording(&self, error: &Error) -> bool {
        let is_overdue = self.scheduled_at.is_some_and(|at| Timestamp::now().since(at) > RETRY_FOR);
        error.status() != 409 && (error.status().is_client_error() || is_overdue)
    }

    /// A run has the digits and the time of its session, so a list of runs is a list of sessions too.
    async fn record(
        &self,
        commit: &Commit,
        writes: Vec<Write>,
        outcome: Result<(SessionId, Timestamp), RunError>,
    ) -> Result<Shown<Run>> {
        let (digits, at) = outcome.clone().unwrap_or_else(|_| (SessionId::random(), Timestamp::now()));
        let mut run = Stored::new(
            DeploymentRunId::from_bits(digits.bits()),
            Run {
                deployment_id: self.id,
                agent: self.deployment.document.template.agent.clone(),
                trigger_context: self
                    .scheduled_at
                    .map_or(Trigger::Manual, |scheduled_at| Trigger::Schedule { scheduled_at }),
                session_id: outcome.is_ok().then_some(digits),
                error: outcome.as_ref().err().cloned(),
            },
        );
        // The key is what makes a second run for the same time impossible.
        let key = self.scheduled_at.map(|at| at.to_string());
        run.record = Record { created_at: at, updated_at: at, key, ..run.record.under(self.id) };
        let (advance, notices) = self.scheduled_at.map(|_| self.advance(&run.record, outcome.err())).unzip();
        let writes = advance.into_iter().chain([Write::Insert(run.record.clone())]).chain(writes);
        commit.reply_announcing(notices.unwrap_or_default(), writes.collect(), run.shown()).await
    }

    /// What a scheduled run does to its deployment. It is stale if that was paused or changed meanwhile.
    fn advance(&self, run: &Record, failure: Option<RunError>) -> (Write, Vec<Notice>) {
        let Stored { record, document } = &self.deployment;
        let ended = if failure.is_some() { "failed" } else { "succeeded" };
        let paused_reason = failure.and_then(|failure| failure.paused_reason());
        let paused = paused_reason.as_ref().and_then(|_| Notice::about(record, "paused"));
        let key = record.key.clone().filter(|_| paused.is_none());
        let body = json!(Deployment { last_run_at: Some(run.created_at), paused_reason, ..document.clone() });
        let notices = [Notice::about(run, "started"), Notice::about(run, ended), paused];
        (Write::Replace(Record { key, body, ..record.clone() }), notices.into_iter().flatten().collect())
    }
}
