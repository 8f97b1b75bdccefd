//! Which webhook events a write amounts to.

use reinsman_protocol::{Entry, Event, Place, SessionId, StopReason};
use reinsman_store::{Record, Write};
use serde_json::{Value, json};

const CREDENTIAL: &str = "vault_credential";

/// Every type of event that is ever sent.
pub const EVENTS: &[&str] = &[
    "agent.archived",
    "agent.created",
    "agent.updated",
    "deployment.archived",
    "deployment.created",
    "deployment.paused",
    "deployment.unpaused",
    "deployment.updated",
    "deployment_run.failed",
    "deployment_run.started",
    "deployment_run.succeeded",
    "environment.archived",
    "environment.created",
    "environment.deleted",
    "environment.updated",
    "memory_store.archived",
    "memory_store.created",
    "memory_store.deleted",
    "session.archived",
    "session.budget_reached",
    "session.created",
    "session.deleted",
    "session.idled",
    "session.outcome_evaluation_ended",
    "session.requires_action",
    "session.running",
    "session.status_idled",
    "session.status_rescheduled",
    "session.status_run_started",
    "session.status_terminated",
    "session.thread_created",
    "session.thread_idled",
    "session.thread_terminated",
    "session.updated",
    "vault.archived",
    "vault.created",
    "vault.deleted",
    "vault_credential.archived",
    "vault_credential.created",
    "vault_credential.deleted",
    "vault_credential.refresh_failed",
];

/// That something happened to a resource. It carries ids, and never content.
pub struct Notice {
    pub(crate) kind: &'static str,
    resource: &'static str,
    id: String,
    /// A second id, and its field.
    related: Option<(&'static str, String)>,
}

impl Notice {
    /// `None` unless `resource.happened` is among the [`EVENTS`].
    fn new(resource: &'static str, happened: &str, id: impl ToString) -> Option<Self> {
        let kind = EVENTS.iter().find(|kind| kind.split_once('.') == Some((resource, happened)))?;
        Some(Self { kind, resource, id: id.to_string(), related: None })
    }

    pub fn about(record: &Record, happened: &str) -> Option<Self> {
        match &record.parent {
            Some(vault) if record.kind == CREDENTIAL => Self::of_credential(vault, &record.id, happened),
            _ => Self::new(record.kind, happened, &record.id),
        }
    }

    pub fn of_credential(vault: impl ToString, id: impl ToString, happened: &str) -> Option<Self> {
        Some(Self { related: Some(("vault_id", vault.to_string())), ..Self::new(CREDENTIAL, happened, id)? })
    }

    pub(crate) fn of(write: &Write) -> Vec<Self> {
        match write {
            Write::CreateSession(session) | Write::CopySession { session, .. }
                if matches!(session.place, Place::Environment(_)) =>
            {
                Self::of_session(session.id, &["created"])
            }
            Write::ArchiveSession { session, .. } => {
                Self::of_session(*session, &["archived", "status_terminated"])
            }
            Write::DeleteSession(session) => Self::of_session(*session, &["deleted"]),
            Write::Insert(record) => Vec::from_iter(Self::about(record, "created")),
            Write::Replace(record) if record.archived_at.is_some() => {
                Vec::from_iter(Self::about(record, "archived"))
            }
            // A deployment's record also changes when it is paused or runs, so it speaks for itself.
            Write::Replace(record) if record.kind != "deployment" => {
                Vec::from_iter(Self::about(record, "updated"))
            }
            // A credential's notice names its vault, which is not in the write.
            Write::Remove { kind, id } if *kind != CREDENTIAL => {
                Vec::from_iter(Self::new(kind, "deleted", id))
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn of_entry(session: SessionId, entry: &Entry) -> Vec<Self> {
        let (happened, thread): (&[&str], _) = match &entry.event {
            Event::SessionRunning => (&["status_run_started", "running"], None),
            Event::SessionRescheduled => (&["status_rescheduled"], None),
            Event::SessionIdle(stop) => match stop.stop_reason {
                StopReason::RequiresAction { .. } | StopReason::Paused { .. } => {
                    (&["status_idled", "idled", "requires_action"], None)
                }
                StopReason::BudgetReached { .. } => (&["status_idled", "idled", "budget_reached"], None),
                _ => (&["status_idled", "idled"], None),
            },
            Event::SessionUpdated(_) => (&["updated"], None),
            Event::OutcomeEvaluationEnd { .. } => (&["outcome_evaluation_ended"], None),
            Event::ThreadCreated { thread, .. } => (&["thread_created"], Some(thread)),
            Event::ThreadTerminated(thread) => (&["thread_terminated"], Some(thread)),
            Event::ThreadIdle { thread, .. } if thread.session_thread_id != session.primary_thread() => {
                (&["thread_idled"], Some(thread))
            }
            _ => (&[], None),
        };
        let related = || thread.map(|thread| ("session_thread_id", thread.session_thread_id.to_string()));
        let notices = Self::of_session(session, happened).into_iter();
        notices.map(|notice| Self { related: related(), ..notice }).collect()
    }

    fn of_session(session: SessionId, happened: &[&str]) -> Vec<Self> {
        happened.iter().filter_map(|happened| Self::new("session", happened, session)).collect()
    }

    /// The `data` of the API's event.
    pub(crate) fn data(&self, tenant: &str) -> Value {
        let mut data =
            json!({ "type": self.kind, "id": self.id, "organization_id": "default", "workspace_id": tenant });
        data[format!("{}_id", self.resource)] = json!(self.id);
        if let Some((field, id)) = &self.related {
            data[field] = json!(id);
        }
        data
    }
}
