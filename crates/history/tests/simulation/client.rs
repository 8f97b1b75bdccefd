//! The client of one session. It sends whatever comes to mind, to any process, and then sees the session out.

use std::sync::Arc;

use reinsman_history::{Extent, rewind};
use reinsman_protocol::*;

use crate::{
    server::Server,
    world::{Mark, World},
};

pub(crate) struct Client {
    world: Arc<World>,
    pub session: SessionId,
    pub acknowledged: Vec<Input>,
    /// One acknowledged interrupt must be enough for each.
    interrupted: Vec<EventId>,
}

impl Client {
    pub(crate) fn new(world: Arc<World>, session: SessionId) -> Self {
        Self { world, session, acknowledged: Vec::new(), interrupted: Vec::new() }
    }

    pub(crate) async fn meddle(&mut self) {
        let world = self.world.clone();
        self.send(self.message()).await;
        for _ in 0..world.roll(1..7) {
            // The third span is about when an idle session is let go, which is the hardest time for an input.
            let spans = [0..100, 0..1500, 3000..3600];
            let span = world.state().dice.choice(spans).unwrap();
            world.wait(Some(self.session), span).await;
            let event = match (world.roll(0..12), self.answer()) {
                (0..9, Some(answer)) => answer,
                (0..5, _) if world.weather.rewinds => {
                    self.rewind().await;
                    continue;
                }
                (8, _) => Event::UserCompact,
                (9 | 10, _) => Event::INTERRUPT,
                _ => self.message(),
            };
            self.send(event).await;
        }
    }

    /// Gives the session what it waits for, and no other push, until it is at rest.
    pub(crate) async fn see_out(&mut self) {
        loop {
            let endless = self.world.state().hands.endless_call(self.session);
            if let Some(call) = endless.filter(|call| !self.interrupted.contains(call)) {
                if self.send(Event::INTERRUPT).await {
                    self.interrupted.push(call);
                }
            } else if self.world.state().database.row(self.session).has_work() {
            } else if let Some(answer) = self.answer() {
                self.send(answer).await;
            } else {
                return;
            }
            self.world.wait(Some(self.session), 100..1000).await;
        }
    }

    /// As the server takes an input. Returns whether it was acknowledged.
    async fn send(&mut self, event: Event) -> bool {
        let (server, session) = (Server::any(&self.world).await, self.session);
        let input = Input { id: EventId::from_bits(self.world.roll(1..u64::MAX).into()), event };
        let mut inputs = vec![input.clone()];
        if matches!(input.event, Event::UserMessage { .. }) && self.world.roll(0..5) == 0 {
            let event = Event::SystemMessage { content: vec![Block::text("Be brief.")] };
            inputs.push(Input { id: EventId::from_bits(self.world.roll(1..u64::MAX).into()), event });
        }
        let sessions = server.runtime.sessions_of(&Default::default());
        let commit = async { sessions.commit(vec![sessions.get(session).await?.sending(inputs)]).await };
        let Some(Ok(())) = server.serve(commit).await else { return false };
        self.world.mark(Mark::Acknowledged);
        self.acknowledged.push(input);
        true
    }

    async fn rewind(&self) {
        let server = Server::any(&self.world).await;
        let log = self.world.state().database.row(self.session).log.clone();
        let event = log[self.world.roll(0..log.len() as u64) as usize].id;
        let extent = Extent::with_files(self.world.roll(0..2) == 0);
        server.machine.process.note(Some(self.session), format_args!("is asked to rewind to {event}"));
        let rewound = async {
            rewind(&server.runtime.sessions_of(&Default::default()).get(self.session).await?, event, extent)
                .await
        };
        if let Some(Ok(_)) = server.serve(rewound).await {
            self.world.mark(Mark::Rewind);
        }
    }

    fn message(&self) -> Event {
        if self.world.roll(0..10) > 0 {
            return Event::message_of(vec![Block::text("go")]);
        }
        Event::UserDefineOutcome(OutcomeDefinition {
            outcome_id: OutcomeId::from_bits(self.world.roll(0..u64::MAX).into()),
            description: "A report".into(),
            rubric: Rubric::Text { content: "It is ranked".into() },
            max_iterations: 2,
        })
    }

    fn answer(&self) -> Option<Event> {
        let result = if self.world.roll(0..4) > 0 { Decision::Allow } else { Decision::Deny };
        let mut state = self.world.state();
        let row = state.database.row(self.session);
        match (row.summary.awaited.first(), last_stop(&row.log)) {
            (Some(&Awaited { call, confirmation: true, .. }), _) => {
                Some(Event::UserToolConfirmation { tool_use_id: call, result, deny_message: None })
            }
            (Some(&Awaited { call, .. }), _) => Some(Event::UserCustomToolResult {
                custom_tool_use_id: call,
                output: ToolOutput::text("mild"),
            }),
            (None, Some(StopReason::Paused { .. })) => Some(Event::UserResume),
            (None, _) => None,
        }
    }
}

fn last_stop(log: &[Arc<Entry>]) -> Option<&StopReason> {
    log.iter().rev().find_map(|entry| match &entry.event {
        Event::SessionIdle(stop) => Some(&stop.stop_reason),
        _ => None,
    })
}
