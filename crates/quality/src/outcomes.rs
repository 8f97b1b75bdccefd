//! Grades the outcomes of served sessions, each attempt in an evaluator's session of its own.

mod web;

use std::sync::Arc;

use async_trait::async_trait;
use reinsman_history::{self as history, HistoryError, Recording};
use reinsman_live::Live;
use reinsman_protocol::{Agent, Budget, Event, EventId, Place, ResourceSource, Session, SessionId};
use reinsman_runtime::{Effects, Graded, Grader, Grading, Meter, Runtime, Sessions, Update};
use reinsman_store::{self as store, Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};

use crate::{
    Error, PASS_THRESHOLD, Result, RoleRunner, Verdict,
    evaluator::{Owed, brief},
    role::judge_like,
};

const EVALUATION: Kind = "evaluation";

/// An evaluator that has yet to be erased. Its log is as private as that of the session that it grades.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Evaluation {
    of: SessionId,
    start: EventId,
}

impl Evaluation {
    /// The same after a restart, so that the evaluator goes on where it was.
    fn evaluator(self) -> SessionId {
        SessionId::from_bits(self.start.bits())
    }
}

struct Evaluators(Arc<Live>);

/// Has `runtime` grade outcomes from now on, and clears up after the evaluations that a crash cut short.
pub async fn grade_outcomes(runtime: &Runtime, live: Arc<Live>) -> Result<()> {
    runtime.set_grader(Arc::new(Evaluators(live.clone())));
    let notes = RecordQuery::of(EVALUATION);
    for record in live.services().store.records(notes).await? {
        if let Some(evaluation) = record.parse_or_skip::<Evaluation>()
            && let Some((evaluator, _)) = runtime.find(evaluation.evaluator()).await?
        {
            reinsman_task::spawn(
                RoleRunner::new(evaluator.sessions().clone(), live.clone()).erase_when_over(evaluation),
            );
        }
    }
    Ok(())
}

#[async_trait]
impl Grader for Evaluators {
    async fn grade(&self, sessions: Sessions, session: &Session, grading: Grading, meter: Meter) -> Graded {
        let roles = RoleRunner::new(sessions, self.0.clone());
        let evaluation = Evaluation { of: session.id, start: grading.evaluation };
        let verdict = match roles.grade_attempt(session, evaluation, grading, meter).await {
            Ok(Ok(verdict)) => Ok((verdict.passes(PASS_THRESHOLD), verdict.explain())),
            Ok(Err(why)) => Err(format!("model: the grader gave no verdict: {why}")),
            Err(Error::OverBudget) => {
                Err("harness: the budget ran out before the grader had a verdict".into())
            }
            Err(error) => Err(error.to_string()),
        };
        let spend = roles.spend(evaluation.evaluator()).await.unwrap_or_default();
        Graded { verdict, usage: spend.tokens, cost: spend.cost }
    }
}

impl RoleRunner {
    async fn grade_attempt(
        &self,
        graded: &Session,
        evaluation: Evaluation,
        Grading { definition, description, rubric, answer, model, .. }: Grading,
        meter: Meter,
    ) -> Result<Result<Verdict, String>> {
        let session = self.evaluator(graded, evaluation, model);
        if self.store().session(session.id).await?.is_none() {
            let failed = |error: HistoryError| Error::Failed(error.to_string());
            let handle = self.sessions.get(graded.id).await?;
            let files = match graded.agent.harness.snapshots {
                true => history::files_at(&handle, Some(evaluation.start)).await.map_err(failed)?,
                false => Some(
                    self.live.snapshot(graded).await.map_err(HistoryError::unavailable).map_err(failed)?,
                ),
            };
            let blank = Recording::blank(&handle, session.clone(), files);
            let made = blank.fork(&self.sessions, |made| made.id = session.id).await.map_err(failed)?;
            let noted =
                Write::Insert(Record::new(EVALUATION, evaluation.start, &evaluation).under(session.id));
            self.sessions.commit(vec![made.write(), noted]).await?;
        }
        reinsman_task::spawn(self.clone().erase_when_over(evaluation));
        let mut spent = self.spend(graded.id).await?.list_cost();
        spent += self.spend(session.id).await?.cost;
        let left =
            graded.budget.map(|Budget::Limit { max_list_cost }| max_list_cost.0.dollars() - spent.dollars());
        let allowance = left.into_iter().chain(graded.agent.harness.limits.cost).reduce(f64::min);
        let span = [definition, evaluation.start].map(Some);
        let changes = self.describe_changes(graded.id, span, &session.agent.model.id).await;
        let task =
            format!("{description}\n\nThe work is in /mnt/session/outputs and /workspace.\n\n{changes}");
        let evaluator = self.sessions.get(session.id).await?;
        meter.include(move || evaluator.unlogged_charge());
        self.role(&session, allowance)
            .await?
            .metered(meter)
            .judge(brief(&task, &rubric, answer.as_deref()), Owed::by_rubric(&rubric), PASS_THRESHOLD)
            .await
    }

    fn evaluator(&self, graded: &Session, evaluation: Evaluation, model: String) -> Session {
        // There is no client to ask about a call, so it gets no secrets, and only the network that needs no asking.
        let mut like = Agent { id: graded.agent.id, ..Agent::new("", model) };
        like.model.serving = graded.agent.model.serving.unhurried();
        like.harness.retry = graded.agent.harness.retry;
        like.harness.context = graded.agent.harness.context;
        let mut judge = judge_like::<Verdict>(&like);
        let online = web::share(&graded.agent, &mut judge);
        let mut session = Session::new(judge, Place::Copy { of: graded.id, online });
        session.id = evaluation.evaluator();
        session.metadata.insert("trace_id".into(), self.live.services().telemetry.trace_id(graded));
        // Repositories are in the workspace already.
        session.resources.clone_from(&graded.resources);
        session.resources.retain(|resource| matches!(resource.source, ResourceSource::File { .. }));
        session
    }

    /// The evaluator is kept until its verdict is in the graded session's log, or will never be.
    async fn erase_when_over(self, evaluation: Evaluation) {
        let erased = async {
            self.wait_for_end(evaluation).await?;
            let id = evaluation.evaluator();
            let (handle, stored) = self.sessions.find(id).await?.ok_or(store::Error::NotFound)?;
            self.role(&stored.session, None).await?.send(Event::INTERRUPT).await?;
            Ok(self.sessions.commit(vec![handle.deletion()]).await?)
        };
        match erased.await {
            Ok(()) | Err(Error::Store(store::Error::NotFound)) => {}
            Err(error) => {
                tracing::warn!("a grader of {} is kept until the next start: {error}", evaluation.of)
            }
        }
    }

    async fn wait_for_end(&self, Evaluation { of, start }: Evaluation) -> Result<()> {
        let Some((graded, _)) = self.sessions.find(of).await? else { return Ok(()) };
        let Some(started) = graded.entry(start).await? else { return Ok(()) };
        let mut follower = graded.follow(started.position);
        loop {
            match follower.next().await? {
                Update::Entry(entry) if matches!(entry.event, Event::OutcomeEvaluationEnd { .. }) => {
                    return Ok(());
                }
                Update::Deleted => return Ok(()),
                _ => {}
            }
        }
    }
}
