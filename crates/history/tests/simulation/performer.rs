//! Acts for one session. It uses hands as the live performer does, and checks each side effect as it begins.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use reinsman_harness::{Effect, FileLocation, Graded, TaskResult};
use reinsman_protocol::*;
use reinsman_runtime::{Effects, Performer, Previews};
use reinsman_script::Scripts;
use reinsman_store::Lease;

use crate::{
    agent::{self, ENDLESS_COMMAND},
    hands::{Link, NEVER},
    hook_outputs, invariants,
    machine::Machine,
    model,
    process::Process,
    scripts,
    world::{Mark, lock},
};

pub(crate) struct Actor {
    machine: Arc<Machine>,
    process: Arc<Process>,
    lease: Lease,
    link: Mutex<Option<Link>>,
    scripts: Scripts,
}

#[async_trait]
impl Performer for Actor {
    async fn perform(&self, session: &Session, effect: Effect, previews: Previews) -> TaskResult {
        let (process, world, lane) = (&self.process, &self.process.world, Some(session.id));
        // A task that is started too early must be caught before the log has had time to catch up.
        if let Effect::Execute { call, .. } | Effect::Mcp { call, .. } = effect {
            invariants::may_run(world.state().database.row(session.id), call);
        }
        if let Effect::Hook { id, .. } = effect {
            let is_logged = world.state().database.row(session.id).log.iter().any(|entry| entry.id == id);
            assert!(is_logged, "a hook runs before its intent is on disk");
        }
        process.step(lane).await;
        let outcome = match effect {
            Effect::Reply { thread, request, prompt, .. } => {
                let reply = model::reply(process, session.id, &prompt, (thread, request, previews)).await;
                TaskResult::Replied { thread, request, reply }
            }
            Effect::Aside { thread, question, .. } => {
                TaskResult::Answered { thread, aside: model::answer(world, question) }
            }
            Effect::Execute { call, hand, input, .. } => self.execute(call, hand, &input).await,
            Effect::Hook { id, run, .. } => match self.execute(id, run.hand, &Object::new()).await {
                TaskResult::Called { .. } => {
                    world.mark(Mark::Hook);
                    TaskResult::HookEnded { id, output: hook_outputs::random(&mut world.state().dice) }
                }
                lost => lost,
            },
            Effect::Interrupt { call, .. } => {
                TaskResult::Interrupted { call, printed: (world.roll(0..2) == 0).then(|| "so far".into()) }
            }
            Effect::Mcp { call, .. } => {
                self.begin(call);
                world.wait(lane, 0..1500).await;
                ran(call)
            }
            Effect::ListTools { server } => {
                TaskResult::Listed { server: server.name().into(), tools: Ok(agent::mcp_tools(session.id)) }
            }
            Effect::Provision { name } => {
                let link = world.state().hands.open(self.lease, process.number);
                *lock(&self.link) = link;
                let hand = link
                    .map(|link| link.hand)
                    .ok_or(reinsman_protocol::Fault::sandbox("another brain has it"));
                TaskResult::Provisioned { name, hand, errors: Vec::new() }
            }
            Effect::Settle => TaskResult::Settled { errors: Vec::new() },
            Effect::Survey(_) => TaskResult::Surveyed(agent::surroundings(&mut world.state().dice)),
            Effect::Snapshot { covers, .. } => TaskResult::Snapshotted {
                by_others: None,
                covers,
                files: self.machine.snapshot(session).await.map_err(|error| error.to_string()),
            },
            Effect::Restore { .. } => TaskResult::Restored { error: None },
            Effect::Remember { thread, notes } => TaskResult::Remembered { thread, notes: Ok(notes) },
            Effect::Grade(_) => {
                let verdict = Ok((world.roll(0..2) == 0, "It was read.".into()));
                TaskResult::Graded(Graded { verdict, ..Graded::failed("") })
            }
            Effect::Script(job) => TaskResult::Stepped(scripts::step(world, &self.scripts, session.id, job)),
            Effect::Sleep { until } => {
                world
                    .wait_until(lane, world.now() + until.since(self.machine.now()).as_millis() as u64)
                    .await;
                TaskResult::Slept
            }
            other => unreachable!("no agent here asks for {other:?}"),
        };
        process.step(lane).await;
        outcome
    }

    async fn arrive(&self, _: &Session, last: &FileLocation) -> reinsman_store::Result<Option<Move>> {
        let node = self.machine.node().map(|node| node.id().to_owned());
        Ok((node != last.node).then_some(Move { node, loss: None }))
    }

    async fn take_over(&self, session: &Session, calls: &[EventId]) {
        self.process.step(Some(session.id)).await;
        let link = self.process.world.state().hands.find(self.lease, self.process.number);
        *lock(&self.link) = link;
        self.release(|call| !calls.contains(&call));
    }

    fn logged(&self, session: &Session, entry: &Entry) {
        invariants::is_on_disk(self.process.world.state().database.row(session.id), entry);
        self.scripts.follow(entry);
        match &entry.event {
            Event::AgentToolResult { tool_use_id, .. } => self.release(|call| call == *tool_use_id),
            Event::HookEnded(end) => self.release(|call| call == end.run),
            _ => {}
        }
    }

    fn rest(&self) {
        lock(&self.link).take();
    }
}

impl Actor {
    pub(crate) fn new(machine: Arc<Machine>, lease: Lease) -> Self {
        Self {
            process: machine.process.clone(),
            machine,
            lease,
            link: Mutex::default(),
            scripts: Scripts::default(),
        }
    }

    async fn execute(&self, call: EventId, hand: HandId, input: &Object) -> TaskResult {
        let (world, lost) = (&self.process.world, |sent| TaskResult::HandLost { call, hand, sent });
        self.risk_the_hand();
        let Some(link) = lock(&self.link).filter(|link| link.hand == hand) else { return lost(false) };
        let span = if input.values().any(|it| it == ENDLESS_COMMAND) { NEVER } else { world.roll(0..3000) };
        let fresh = world.now().saturating_add(span);
        let sent = world
            .state()
            .hands
            .through(link)
            .map(|hand| (hand.calls.contains_key(&call), *hand.calls.entry(call).or_insert(fresh)));
        // A connection may have ended without this side knowing yet.
        let Some((is_known, end)) = sent else { return lost(world.roll(0..2) == 0) };
        if is_known {
            world.mark(Mark::CallCollected)
        } else {
            self.begin(call)
        }
        self.risk_the_hand();
        let cut = world.state().hands.cut.clone();
        while world.state().hands.through(link).is_some() {
            tokio::select! {
                biased;
                () = cut.notified() => {}
                () = world.wait_until(Some(self.lease.session), end.clamp(world.now(), 1 << 32)) => return ran(call),
            }
        }
        lost(true)
    }

    fn begin(&self, call: EventId) {
        self.process.note(Some(self.lease.session), format_args!("begins {call}"));
        self.process.world.mark(Mark::Call);
        let is_first = self.process.world.state().hands.begun.insert(call);
        assert!(is_first, "a side effect repeats: {call}");
    }

    fn release(&self, is_released: impl Fn(EventId) -> bool) {
        let mut state = self.process.world.state();
        if let Some(hand) = lock(&self.link).and_then(|link| state.hands.through(link)) {
            hand.calls.retain(|call, _| !is_released(*call));
        }
    }

    fn risk_the_hand(&self) {
        let world = &self.process.world;
        if world.strikes(world.weather.hand_deaths) {
            world.mark(Mark::HandDeath);
            self.process.note(Some(self.lease.session), format_args!("loses its hand"));
            world.state().hands.kill(self.lease.session);
        }
    }
}

fn ran(call: EventId) -> TaskResult {
    TaskResult::Called { call, output: ToolOutput::text(format!("ran {call}")), used: None }
}
