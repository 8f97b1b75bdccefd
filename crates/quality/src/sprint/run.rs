//! The sprint's loop.

use futures::future::join_all;
use reinsman_protocol::{Agent, Place, Session, SessionId, SprintId};
use reinsman_store::{Record, Write};

use super::{
    Attempt, Progress, SPRINT, Sprint, SprintStage, Status, Terms, Tier, changes::Changes, files::Contest,
    ledger::Ledger,
};
use crate::{
    Contract, Error, Result, RoleRunner, Verdict,
    evaluator::Owed,
    history::{self, FirstTier, Source},
    role::{NEGLIGIBLE, judge_like},
};

struct Run<'a> {
    roles: &'a RoleRunner,
    ledger: Ledger<'a>,
    planner: Agent,
    /// The cheapest first.
    generators: Vec<Agent>,
    evaluator: Agent,
}

impl RoleRunner {
    /// Runs the sprint of `settings`, which is new or has one, until it ends or stops short.
    ///
    /// The agent of `settings` is the generator, and its limit on cost is that of the whole sprint. A `contract`
    /// takes the place of the planner's.
    pub async fn sprint(
        &self,
        settings: &Session,
        terms: Terms,
        contract: Option<Contract>,
    ) -> Result<Sprint> {
        let run = self.set_up(settings, terms, contract).await?;
        let Sprint { id, trace_id, .. } = run.ledger.read().await;
        self.watcher.progress(Progress::Started { id, trace_id });
        let ended = run.run().await;
        let sprint = run.ledger.save(|sprint| {
            sprint.status = match &ended {
                Ok(()) if sprint.has_passed() => Status::Passed,
                Ok(()) if sprint.terms.review => Status::Planned,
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
            let tiers = Vec::from_iter(run.generators.iter().map(|agent| Tier::of(agent).to_string()));
            let first = sprint.attempts.first().and_then(|attempt| attempt.tier.as_ref());
            let first_tier = first.map(|tier| FirstTier {
                name: tier.to_string(),
                passed: best.passed && best.tier.as_ref() == first,
            });
            let result = history::Run {
                source: Source::Sprint,
                task: sprint.terms.goal.clone(),
                model: if tiers.len() > 1 {
                    tiers.join(history::Run::THEN)
                } else {
                    sprint.generator_model.clone()
                },
                first_tier,
                score: best.score,
                passed: best.passed,
                attempts: sprint.iterations(),
                cost: sprint.cost,
            };
            result.record(self.store(), id).await?;
        }
        Ok(sprint)
    }

    async fn set_up(&self, settings: &Session, terms: Terms, contract: Option<Contract>) -> Result<Run<'_>> {
        let id = SprintId::from_bits(settings.id.bits());
        let earlier = Sprint::find(self.store(), id).await?;
        terms.check(earlier.as_ref().map(|earlier| &earlier.terms))?;
        if (terms.review || contract.is_some()) && earlier.as_ref().is_some_and(|it| !it.attempts.is_empty())
        {
            return Err(Error::Invalid(
                "the contract is fixed once work has begun; start a new sprint".into(),
            ));
        }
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
        let generators = self.generators(&terms.escalate, &generator)?;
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
                    planners: Vec::from_iter(contract.is_none().then(SessionId::random)),
                    contract: contract.clone(),
                    attempts: Vec::new(),
                    start: None,
                    instructions: Vec::new(),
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
            sprint.contract = contract.or(sprint.contract.take());
            sprint.generator_model = generator_model;
            sprint.max_cost = max_cost;
            sprint.status = Status::Running;
            sprint.reason = None;
        };
        ledger.save(renew).await?;
        Ok(Run { roles: self, ledger, planner, generators, evaluator })
    }
}

impl Run<'_> {
    async fn run(&self) -> Result<()> {
        self.plan().await?;
        if self.ledger.read().await.terms.review {
            return Ok(());
        }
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
        let contract = self
            .roles
            .role(&session, sprint.money_left())
            .await?
            .submit::<Contract>(sprint.for_planner(), |_| Ok(()))
            .await?;
        self.roles.discard(session.id).await;
        match contract {
            Ok(contract) => {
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
        let instructions = if iteration == 1 { self.instructions(sprint, None).await } else { Vec::new() };
        let begin = |sprint: &mut Sprint| {
            if iteration == 1 {
                sprint.start.clone_from(&base);
                sprint.instructions = instructions;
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
        let tier = sprint.failures_before(attempt.iteration).min(self.generators.len() - 1);
        let generator = sprint.session_of(&self.generators[tier], attempt.generator, place);
        if attempt.stage == SprintStage::Generating {
            attempt.tier = (self.generators.len() > 1).then(|| Tier::of(&generator.agent));
        }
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
                    attempt.stage = if terms.checks.is_empty() && terms.protect.is_empty() {
                        SprintStage::Evaluating
                    } else {
                        SprintStage::Checking
                    };
                }
                SprintStage::Checking => {
                    roles.check_attempt(sprint, &mut attempt, &evaluator, &work).await?;
                    attempt.stage = SprintStage::Evaluating;
                }
                SprintStage::Evaluating => {
                    let used = roles.spend(generator.id).await?.cost.dollars() - spent_before.dollars();
                    let left = share.map(|share| share - used);
                    let changes = roles.changes_of(sprint, &attempt).await;
                    let mut instructions = sprint.instructions.clone();
                    if changes.is_some() {
                        instructions.extend(self.instructions(sprint, changes.as_ref()).await);
                    }
                    let room = roles.room_for(&evaluator.agent.model.id);
                    let prompt = sprint.for_evaluator(&attempt, changes.as_ref(), &instructions, room);
                    let (owed, threshold) = (Owed::Criteria(sprint.criteria(&attempt)), terms.pass_threshold);
                    let verdict = roles.evaluate(&evaluator, &work, prompt, owed, threshold, left).await?;
                    attempt.conclude(verdict, threshold);
                }
                SprintStage::Done => return Ok(()),
            }
            self.ledger.save(|sprint| sprint.attempts[attempt.number - 1] = attempt.clone()).await?;
        }
    }

    /// The project's instructions for the whole directory, or else those of the folders in which there are `changes`.
    /// One that the attempt has written is left out.
    async fn instructions(&self, sprint: &Sprint, changes: Option<&Changes>) -> Vec<String> {
        if !self.evaluator.harness.environment {
            return Vec::new();
        }
        let changed =
            changes.map(|changes| Vec::from_iter(changes.diff.all.iter().map(|change| change.path.clone())));
        let files = self.roles.live.instructions(&sprint.in_directory(), changed.as_deref()).await;
        let is_changed = |path: &str| {
            changed
                .iter()
                .flatten()
                .any(|changed| sprint.directory.join(changed) == std::path::Path::new(path))
        };
        let kept = files.into_iter().filter(|(path, _)| !is_changed(path));
        kept.map(|(path, text)| format!("From {path}:\n{}", text.trim_end())).collect()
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
