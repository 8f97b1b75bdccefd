//! A session as the API shows it.

use reinsman_protocol::{
    Budget, DeploymentId, EnvironmentId, Event, ExtraEnvironment, ForkPoint, IdleReason, Input, Metadata,
    OutcomeId, OutcomeResult, OutcomeState, Resource, SessionAgent, SessionId, SessionUsage, Status, Switch,
    Timestamp, VaultId,
};
use reinsman_store::StoredSession;

use super::spend;
use crate::http::{replies, typed_replies};

typed_replies! {
    "session" =>
    #[schemars(rename = "Session")]
    pub(crate) struct SessionReply {
        id: SessionId,
        status: Status,
        /// Why it is idle, other than that its turn is over.
        idle_reason: Option<IdleReason>,
        title: Option<String>,
        /// The start of the first message in its log, on one line.
        first_message: Option<String>,
        forked_from: Option<ForkPoint>,
        agent: SessionAgent,
        /// The SDKs require one, so a session in a directory has an id that no environment has.
        environment_id: EnvironmentId,
        /// Where a session of the command line or the library works.
        #[serde(skip_serializing_if = "Option::is_none")]
        directory: Option<String>,
        extra_environments: Vec<ExtraEnvironment>,
        metadata: Metadata,
        budget: Option<Budget>,
        resources: Vec<Resource>,
        vault_ids: Vec<VaultId>,
        async_tools: Switch,
        outcome_evaluations: Vec<SessionOutcome>,
        deployment_id: Option<DeploymentId>,
        usage: SessionUsage,
        stats: Stats,
        created_at: Timestamp,
        updated_at: Timestamp,
        archived_at: Option<Timestamp>,
    }

    "outcome_evaluation" => struct SessionOutcome {
        outcome_id: OutcomeId,
        description: String,
        iteration: u32,
        result: OutcomeProgress,
        explanation: Option<String>,
        completed_at: Option<Timestamp>,
    }
}

replies! {
    enum OutcomeProgress { Pending, #[serde(untagged)] Logged(OutcomeResult) }

    pub(crate) struct Stats { pub(crate) active_seconds: f64, pub(crate) duration_seconds: f64 }
}

impl SessionReply {
    pub(crate) fn of(stored: &StoredSession) -> Self {
        Self::with_queue(stored, &[])
    }

    /// The outcomes that are still `queued` are shown too.
    pub(super) fn with_queue(stored: &StoredSession, queued: &[Input]) -> Self {
        let session = &stored.session;
        let spend = spend(stored);
        let end = if stored.status == Status::Terminated { stored.updated_at } else { Timestamp::now() };
        Self {
            id: session.id,
            status: stored.status,
            idle_reason: stored.idle_reason(),
            title: session.title.clone(),
            first_message: stored.headline.first_message.clone(),
            forked_from: session.forked_from,
            agent: session.agent.to_public(),
            environment_id: session.place.environment().unwrap_or(EnvironmentId::from_bits(0)),
            directory: session.place.directory().map(|path| path.to_string_lossy().into()),
            extra_environments: session.extra_environments.clone(),
            metadata: session.metadata.clone(),
            budget: session.budget,
            resources: session.resources.clone(),
            vault_ids: session.vault_ids.clone(),
            async_tools: Switch::Disabled,
            outcome_evaluations: outcomes(&stored.summary.outcomes, queued),
            deployment_id: session.deployment,
            usage: spend.to_public(),
            stats: Stats {
                active_seconds: spend.active.as_secs_f64(),
                duration_seconds: end.since(session.created_at).as_secs_f64(),
            },
            created_at: session.created_at,
            updated_at: stored.updated_at,
            archived_at: stored.archived_at,
        }
    }
}

fn outcomes(logged: &[OutcomeState], queued: &[Input]) -> Vec<SessionOutcome> {
    let show = |OutcomeState { outcome_id, description, iteration, result, explanation, completed_at }| {
        let result = OutcomeProgress::Logged(result);
        SessionOutcome { outcome_id, description, iteration, result, explanation, completed_at }
    };
    let pending = queued.iter().filter_map(|input| match &input.event {
        Event::UserDefineOutcome(outcome) if logged.iter().all(|it| it.outcome_id != outcome.outcome_id) => {
            Some(SessionOutcome {
                outcome_id: outcome.outcome_id,
                description: outcome.description.clone(),
                iteration: 0,
                result: OutcomeProgress::Pending,
                explanation: None,
                completed_at: None,
            })
        }
        _ => None,
    });
    logged.iter().cloned().map(show).chain(pending).collect()
}
