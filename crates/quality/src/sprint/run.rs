//! The sprint's loop.

use std::time::Duration;

use futures::future::join_all;
use reinsman_protocol::{Agent, Place, Session, SessionId, SprintId};
use reinsman_store::{Record, Write};

use super::{Attempt, Progress, SPRINT, Sprint, SprintStage, Status, Terms, files::Contest, ledger::Ledger};
use crate::{
    Checks, Contract, Error, Result, RoleRunner, Verdict,
    history::{self, Source},
    role::{NEGLIGIBLE, judge_like},
};

struct Run<'a> {
    roles: &'a RoleRunner,
    ledger: Ledger<'a>,
    planner: Agent,
    generator: Agent,
    evaluator: Agent,
}

impl RoleRunner {
    /// Runs the sprint of `settings`, which is new or has one, until it ends or stops short.
    ///
    /// The agent of `settings` is the generator, and its limit on cost is that of the whole sprint.
    pub async fn sprint(&self, settings: &Session, terms: Terms) -> Result<Sprint> {
        let run = self.set_up(settings, terms).await?;
        let Sprint { id, trace_id, .. } = run.ledger.read().await;
        self.watcher.progress(Progress::Started { id, trace_id });
        let ended = run.run().await;
        let sprint = run.ledger.save(|sprint| {
            sprint.status = match &ended {
                Ok(()) if sprint.has_passed() => Status::Passed,
                Ok(()) => Status::NotPassed,
                Err(Error::OverBudget) => Status::OverBudget,
                Err(Error::Interrupted) => Status::Interrupted,
                Err(_) => Status::Failed,
            };
            sprint.reason = ended.err().map(|error| error.to_string());
        });
        let sprint = sprint.await?;
        if let (Some(best), Status::Passed | Status::NotPassed | Status::OverBudget) =
            (sprint.best(), sprint.status)
        {
            let result = history::Run {
                source: Source::Sprint,
                task: sprint.terms.goal.clone(),
                model: sprint.generator_model.clone(),
                score: best.score,
                passed: best.passed,
                attempts: sprint.iterations(),
                cost: sprint.cost,
            };
            result.record(self.store(), id).await?;
        }
        Ok(sprint)
    }

    async fn set_up(&self, settings: &Session, terms: Terms) -> Result<Run<'_>> {
        let id = SprintId::from_bits(settings.id.bits());
        let earlier = Sprint::find(self.store(), id).await?;
        terms.check(earlier.as_ref().map(|earlier| &earlier.terms))?;
        let generator = Agent { name: "generator".into(), ..settings.agent.clone() };
        let mut planner = judge_like::<Contract>(&generator);
        let mut evaluator = judge_like::<Verdict>(&generator);
        for (agent, model) in [(&mut planner, &terms.planner_model), (&mut evaluator, &terms.evaluator_model)]
        {
            agent.model.id = model.clone().unwrap_or_else(|| generator.model.id.clone());
            self.sessions
                .check(agent)
                .map_err(|why| Error::Invalid(format!("the {}'s {why}", agent.name)))?;
        }
        if !generator.harness.pause_after.is_empty() {
            return Err(Error::Invalid("harness.pause_after: a sprint does not pause".into()));
        }
        let generator_model = generator.model.id.clone();
        let max_cost = generator.harness.limits.cost;
        match (earlier, &settings.place) {
            (Some(_), _) => self.role(settings, None).await?.redefine().await?,
            (None, Place::Directory(directory)) if directory.to_str().is_some() => {
                let sprint = Sprint {
                    id,
                    directory: directory.clone(),
                    trace_id: self.live.services().telemetry.trace_id(settings),
                    terms: terms.clone(),
                    generator_model: generator_model.clone(),
                    max_cost,
                    status: Status::Running,
                    reason: None,
                    cost: 0.0,
                    planners: vec![SessionId::random()],
                    contract: None,
                    attempts: Vec::new(),
                    start: None,
                    replaced: Vec::new(),
                    contest: None,
                };
                let session = Box::new(Session { title: Some(sprint.title("sprint")), ..settings.clone() });
                let writes = vec![
                    Write::CreateSession(session),
                    Write::Insert(
                        Record::new(SPRINT, id, &sprint).under(settings.id).keyed(directory.display()),
                    ),
                ];
                self.sessions.commit(writes).await?;
            }
            (None, _) => return Err(Error::Invalid("a sprint needs a directory whose path is UTF-8".into())),
        }
        let ledger = Ledger::open(self, id).await?;
        let renew = |sprint: &mut Sprint| {
            sprint.terms = terms;
            sprint.generator_model = generator_model;
            sprint.max_cost = max_cost;
            sprint.status = Status::Running;
            sprint.reason = None;
        };
        ledger.save(renew).await?;
        Ok(Run { roles: self, ledger, planner, generator, evaluator })
    }
}

impl Run<'_> {
    async fn run(&self) -> Result<()> {
        self.plan().await?;
        loop {
            self.finish_iteration().await?;
            self.ledger.adopt_best().await?;
            let sprint = self.ledger.read().await;
            if sprint.has_passed() || sprint.iterations() >= sprint.terms.max_iterations.get() {
                return Ok(());
            }
            self.begin_iteration(&sprint).await?;
        }
    }

    async fn plan(&self) -> Result<()> {
        let sprint = self.ledger.read().await;
        let (None, Some(&session_id)) = (&sprint.contract, sprint.planners.last()) else { return Ok(()) };
        self.roles.watcher.progress(Progress::Planning { session_id });
        let session = sprint.session_of(&self.planner, session_id, Place::Directory);
        let contract =
            self.roles.role(&session, sprint.money_left()).await?.submit(sprint.for_planner()).await?;
        self.roles.discard(session.id).await;
        match contract {
            Ok::<Contract, _>(contract) => {
                self.ledger.save(|sprint| sprint.contract = Some(contract.clone())).await?;
                self.roles.watcher.progress(Progress::Planned(contract));
                Ok(())
            }
            Err(why) => {
                self.ledger.save(|sprint| sprint.planners.push(SessionId::random())).await?;
                Err(Error::Failed(format!("model: the planner gave no contract: {why}")))
            }
        }
    }

    async fn begin_iteration(&self, sprint: &Sprint) -> Result<()> {
        if sprint.is_spent() {
            return Err(Error::OverBudget);
        }
        let iteration = sprint.iterations() + 1;
        let candidates = sprint.terms.candidates.get();
        let base = self.snapshot(&sprint.in_directory(), candidates > 1).await?;
        // Someone may have restored an earlier attempt.
        let mut there = Vec::new();
        for attempt in &sprint.attempts {
            if let Some((base, files)) = base.as_ref().zip(attempt.files.as_ref())
                && matches!(self.ledger.differ_in_work(base, files).await, Ok(false))
            {
                there.push(attempt.number);
            }
        }
        let is_there = |attempt: &&Attempt| there.contains(&attempt.number);
        let last = Attempt::best(sprint.round(iteration - 1));
        let improves = last.filter(is_there).or(sprint.attempts.iter().rfind(is_there)).or(last);
        let improves = improves.map(|attempt| attempt.number);
        let begin = |sprint: &mut Sprint| {
            if iteration == 1 {
                sprint.start.clone_from(&base);
            }
            sprint.contest = base.filter(|_| candidates > 1).map(Contest::from);
            for _ in 0..candidates {
                sprint.attempts.push(Attempt::new(sprint.attempts.len() + 1, iteration, improves));
            }
        };
        self.ledger.save(begin).await.map(drop)
    }

    /// The unfinished attempts share the money that is left. What some leave is shared again among the rest.
    async fn finish_iteration(&self) -> Result<()> {
        loop {
            let sprint = self.ledger.save(|_| ()).await?;
            let open =
                Vec::from_iter(sprint.attempts.iter().filter(|attempt| attempt.stage != SprintStage::Done));
            if open.is_empty() || sprint.has_passed() {
                return Ok(());
            }
            if sprint.is_spent() {
                return Err(Error::OverBudget);
            }
            let share = sprint.money_left().map(|left| (left / open.len() as f64).max(2.0 * NEGLIGIBLE));
            let ended =
                join_all(open.into_iter().map(|attempt| self.finish(&sprint, attempt.clone(), share))).await;
            let fault =
                ended.into_iter().filter_map(Result::err).find(|error| !matches!(error, Error::OverBudget));
            if let Some(fault) = fault
                && !self.ledger.read().await.has_passed()
            {
                return Err(fault);
            }
        }
    }

    async fn finish(&self, sprint: &Sprint, mut attempt: Attempt, share: Option<f64>) -> Result<()> {
        let roles = self.roles;
        let terms = &sprint.terms;
        let is_candidate = sprint.contest.is_some();
        let place = if is_candidate { Place::DirectoryCopy } else { Place::Directory };
        let generator = sprint.session_of(&self.generator, attempt.generator, place);
        let evaluator = sprint.session_of(&self.evaluator, attempt.evaluator, Place::DirectoryCopy);
        let work = roles.live.workspace(&generator);
        let spent_before = roles.spend(generator.id).await?.cost;
        loop {
            roles.watcher.progress(Progress::Attempt(Box::new(attempt.clone())));
            match attempt.stage {
                SprintStage::Generating => {
                    if is_candidate {
                        roles.copy(&sprint.directory, &generator, &[]).await?;
                    }
                    roles.role(&generator, share).await?.work(sprint.for_generator(&attempt)).await?;
                    // Nothing that it left running may change the files while they are judged.
                    if is_candidate {
                        roles.sessions.effects().retire(generator.id).await
                    } else {
                        roles.discard(generator.id).await
                    }
                    attempt.files = self.snapshot(&generator, is_candidate).await?;
                    attempt.stage =
                        if terms.checks.is_empty() { SprintStage::Evaluating } else { SprintStage::Checking };
                }
                SprintStage::Checking => {
                    let limit = Duration::from_secs(terms.check_timeout.get().into());
                    attempt.checks =
                        roles.check_as(&evaluator, &work, &Checks::new(terms.checks.clone(), limit)).await?;
                    attempt.stage = SprintStage::Evaluating;
                }
                SprintStage::Evaluating => {
                    let used = roles.spend(generator.id).await?.cost.dollars() - spent_before.dollars();
                    let prompt = sprint.for_evaluator(&attempt);
                    let left = share.map(|share| share - used);
                    attempt.conclude(
                        roles.evaluate(&evaluator, &work, prompt, left).await?,
                        terms.pass_threshold,
                    );
                }
                SprintStage::Done => return Ok(()),
            }
            self.ledger.save(|sprint| sprint.attempts[attempt.number - 1] = attempt.clone()).await?;
        }
    }

    /// Without a snapshot a lone attempt can still be judged, though not restored.
    async fn snapshot(&self, session: &Session, is_needed: bool) -> Result<Option<String>> {
        match self.ledger.snapshot(session).await {
            Err(Error::Failed(why)) if !is_needed => {
                tracing::warn!("{why}");
                Ok(None)
            }
            taken => taken.map(Some),
        }
    }
}

impl Sprint {
    fn session_of(&self, agent: &Agent, id: SessionId, place: fn(std::path::PathBuf) -> Place) -> Session {
        let mut session = Session::new(agent.clone(), place(self.directory.clone()));
        session.id = id;
        session.title = Some(self.title(&agent.name));
        session.metadata.insert("sprint_id".into(), self.id.to_string());
        session.metadata.insert("trace_id".into(), self.trace_id.clone());
        session
    }

    fn title(&self, role: &str) -> String {
        let goal = self.terms.goal.trim().lines().next().unwrap_or_default();
        format!("{role}: {}", String::from_iter(goal.chars().take(80)))
    }

    fn has_passed(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.passed)
    }

    fn money_left(&self) -> Option<f64> {
        self.max_cost.map(|most| most - self.cost)
    }

    fn is_spent(&self) -> bool {
        self.money_left().is_some_and(|left| left < NEGLIGIBLE)
    }
}
