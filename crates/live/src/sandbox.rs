//! A session's sandboxes: finding or starting them, and sending them calls.

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_trait::async_trait;
use reinsman_egress::{CA_BUNDLE_INSIDE, Gate};
use reinsman_harness::TaskResult;
use reinsman_outside::lend;
use reinsman_protocol::{
    Builtin, EventId, Fault, HandId, HookOutput, HookRun, MAIN_ENVIRONMENT, Object, Place, Session,
    SessionId, ThreadId, ToolOutput,
};
use reinsman_resources::relay::Relay;
use reinsman_runtime::Previews;
use reinsman_sandbox::{Backend, CallOptions, Hand, Lost, Mount, Spec, Workspace};
use reinsman_store::Lease;

use super::{Live, mounts::Mounts, network::tunnel, performer::SessionPerformer, protect::Protection};
use crate::lock;

/// Runs `bash`, `read`, `write`, `edit`, `glob` and `grep`.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Runs one call, at most once even across a crash. The future is dropped if the turn is cancelled.
    async fn execute(&self, tool: &str, input: &Object) -> ToolOutput;
}

impl Live {
    /// A sandbox as `session` would have it, for commands that no agent sends. The session need not be stored.
    pub(super) async fn bare_sandbox(self: &Arc<Self>, session: &Session) -> Result<Hand, Fault> {
        let performer = SessionPerformer::new(self.clone(), Lease { session: session.id, token: 1 });
        performer.open(session, MAIN_ENVIRONMENT, &mut Mounts::of(&self.services, session)).await
    }

    /// A sandbox with the files and the network of `session`, and `mounts` in place of its resources.
    pub async fn sandbox_with(
        self: &Arc<Self>,
        session: &Session,
        env: &[(String, String)],
        mounts: &[Mount],
    ) -> Result<Hand, Fault> {
        let lease = Lease { session: session.id, token: 1 };
        let gate = SessionPerformer::new(self.clone(), lease).sandbox_gate(session).await?;
        let mut spec = spec(session.id, &session.place, gate).await?;
        self.open_doors(session, &mut spec)?;
        spec.env.extend_from_slice(env);
        spec.mounts.extend_from_slice(mounts);
        Ok(self.services.sandboxes.open(&spec, lease.token).await?)
    }
}

impl SessionPerformer {
    pub(super) async fn provision(&self, session: &Session, name: String) -> TaskResult {
        if self.live.owner.sandbox.is_some() {
            return TaskResult::Provisioned { name, hand: Ok(self.own_hand), errors: Vec::new() };
        }
        let mut mounts = Mounts::of(&self.live.services, session);
        let hand = self.open(session, &name, &mut mounts).await;
        if let Ok(hand) = &hand {
            self.live.services.node.iter().for_each(|node| node.mark(session.id));
            if name == MAIN_ENVIRONMENT {
                mounts.fill(hand).await;
            }
        }
        TaskResult::Provisioned { name, hand: hand.map(|hand| hand.id()), errors: mounts.into_errors() }
    }

    /// Only `main` has the session's resources.
    async fn open(&self, session: &Session, name: &str, mounts: &mut Mounts<'_>) -> Result<Hand, Fault> {
        let (place, mut spec) = self.spec_of(session, name).await?;
        self.add_packages(session, &place, &mut spec).await?;
        if name == MAIN_ENVIRONMENT {
            if self.live.services.sandboxes.backend() == Backend::Bwrap {
                spec.mounts.extend(lend::mount(session));
            }
            self.live.open_doors(session, &mut spec)?;
            spec.mounts.extend(self.live.personal_skill_mounts(session).await);
            spec.mounts.extend(mounts.prepare().await.map_err(Fault::sandbox)?);
        }
        self.live.periods.begin_for(&spec).map_err(Fault::sandbox)?;
        let sandboxes = &self.live.services.sandboxes;
        let opening = async { Ok::<_, Fault>(sandboxes.open(&spec, self.lease.token).await?) };
        let looking = async { self.live.services.protection(session).await.map_err(Fault::sandbox) };
        let loading = async { mounts.load_large_memory_stores().await.map_err(Fault::sandbox) };
        // A load that is dropped half-way would go on writing beside the next.
        let (opened, loaded) = tokio::join!(async { tokio::try_join!(opening, looking) }, loading);
        let (mut hand, Protection { paths, notice }) = loaded.and(opened)?;
        // That is rare, so the sandbox does not wait to hear of it.
        if self.live.note_protected(session.id, &paths, hand.id()) {
            drop(hand);
            sandboxes.close(spec.session).await;
            spec.protected.extend(paths);
            hand = sandboxes.open(&spec, self.lease.token).await?;
            self.live.note_protected(session.id, &spec.protected, hand.id());
            notice.into_iter().for_each(|notice| mounts.report(notice));
        }
        self.live.check_doors(session, &hand).await.unwrap_or_else(|notice| mounts.report(notice));
        Ok(self.hold(name, hand))
    }

    /// The hand that an earlier brain left, if it still lives.
    pub(super) async fn find_hand(&self, session: &Session, name: &str) -> Option<Hand> {
        if self.live.owner.sandbox.is_some() {
            return None;
        }
        let (_, spec) = self.spec_of(session, name).await.ok()?;
        Some(self.hold(name, self.live.services.sandboxes.find(&spec, self.lease.token).await?))
    }

    /// Each sandbox has its own environment's network, and the session's vaults.
    async fn spec_of(&self, session: &Session, name: &str) -> Result<(Place, Spec), Fault> {
        let (id, place, gate) = match session.extras().find(|(extra, _)| extra.name == name) {
            Some((extra, id)) => {
                let place = Place::Environment(extra.environment_id);
                // The audit trail and the limit on rate are the session's.
                let mut rules = self.rules(session, self.live.environment(&place).await?.networking).await?;
                rules.present = self.live.present_networking(&place);
                rules.vault_ids.clone_from(&session.vault_ids);
                (id, place, self.live.services.egress.gate(rules))
            }
            None if name == MAIN_ENVIRONMENT => {
                (session.id, session.place.clone(), self.sandbox_gate(session).await?)
            }
            None => return Err(Fault::sandbox(format_args!("the session has no environment `{name}`"))),
        };
        let spec = spec(id, &place, gate).await?;
        Ok((place, spec))
    }

    fn hold(&self, name: &str, hand: Hand) -> Hand {
        lock(&self.hands).insert(name.to_owned(), hand.clone());
        hand
    }

    pub(super) async fn execute(
        &self,
        call: EventId,
        thread: ThreadId,
        hand: HandId,
        tool: Builtin,
        input: &Object,
        options: CallOptions,
    ) -> TaskResult {
        let result = match (&self.live.owner.sandbox, self.hands().into_iter().find(|held| held.id() == hand))
        {
            (Some(own), _) if hand == self.own_hand => Ok(own.execute(tool.name(), input).await),
            (Some(_), _) => Err(Lost { sent: true }),
            (None, Some(held)) => held.execute_with(call, thread, tool, input, options).await,
            (None, None) => Err(Lost { sent: false }),
        };
        match result {
            Ok(output) => TaskResult::Called { call, output, used: None },
            Err(Lost { sent }) => TaskResult::HandLost { call, hand, sent },
        }
    }

    /// It waits before it first asks, so a fast command costs nothing.
    pub(super) async fn show_output(&self, call: EventId, hand: HandId, previews: &Previews) -> Infallible {
        const PERIOD: Duration = Duration::from_millis(250);
        loop {
            tokio::time::sleep(PERIOD).await;
            if let Some(held) = self.hands().into_iter().find(|held| held.id() == hand)
                && let Some(text) = Box::pin(held.latest_output(call)).await
            {
                previews.show_output(call, &text);
            }
        }
    }

    /// What a hook changes counts as the agent's work.
    pub(super) async fn run_hook(
        &self,
        session: &Session,
        id: EventId,
        thread: ThreadId,
        run: &HookRun,
    ) -> TaskResult {
        let lost = |sent| TaskResult::HandLost { call: id, hand: run.hand, sent };
        let Some(hand) = self.main_hand().filter(|held| held.id() == run.hand) else { return lost(false) };
        let result = match self.work.begin(&self.live.services, session, Some(hand.clone())).await {
            Ok(_call) => hand.run_hook(id, thread, run).await,
            Err(why) => Ok(HookOutput::lost(format!("sandbox: {why}"))),
        };
        result.map_or_else(|Lost { sent }| lost(sent), |output| TaskResult::HookEnded { id, output })
    }

    pub(super) async fn interrupt(&self, call: EventId, hand: Option<HandId>) -> Option<String> {
        let Some(hand) = hand else {
            return Relay::interrupt(&self.live.services.store, self.lease.session, call).await;
        };
        self.hands().into_iter().find(|held| held.id() == hand)?.interrupt(call).await
    }

    pub(super) async fn settle(&self, session: &Session) -> Vec<Fault> {
        let mut mounts = Mounts::of(&self.live.services, session);
        if mounts.may_have_news() {
            let hand = match self.find_hand(session, MAIN_ENVIRONMENT).await {
                Some(hand) => Ok(hand),
                // The sandbox was lost, but its files are still there for a new one to read.
                None => self.open(session, MAIN_ENVIRONMENT, &mut mounts).await,
            };
            match hand {
                Ok(hand) => mounts.collect(&hand).await,
                Err(why) => mounts.complain(format!("outputs and memories were not collected: {why}")),
            }
        }
        mounts.into_errors()
    }
}

/// A sandbox whose only way out is `gate`, and which has placeholders for its secrets.
pub async fn spec(id: SessionId, place: &Place, gate: Gate) -> Result<Spec, Fault> {
    let workspace = match place {
        Place::Environment(_) | Place::Copy { .. } => Workspace::Own,
        Place::Directory(directory) => Workspace::Directory(directory.clone()),
        Place::DirectoryCopy(directory) => Workspace::CopyOf(directory.clone()),
    };
    let setup = gate.sandbox_setup().await?;
    let mut spec = Spec::new(id, workspace);
    spec.env = setup.env;
    spec.mounts.push(Mount { host: setup.ca_bundle, inside: CA_BUNDLE_INSIDE.into(), writable: false });
    spec.tunnel = Some(tunnel(gate));
    Ok(spec)
}
