//! OpenTelemetry traces and Prometheus metrics, both read from committed log entries.
//!
//! It knows nothing of the harness or the store, and never holds up whoever shows it an entry.

mod activity;
mod export;
mod metrics;
mod otlp;
mod settings;
mod span;
mod work;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use reinsman_protocol::{Entry, Event, Session, SessionId, Timestamp, lock};

use self::{
    activity::Activity,
    export::Exporter,
    metrics::Metrics,
    settings::{Origin, Settings},
    work::Work,
};

/// A setting that cannot be obeyed.
#[derive(Debug, thiserror::Error)]
#[error("telemetry: {0}")]
pub struct Error(String);

/// A cheap handle. The default one keeps metrics and sends no traces.
#[derive(Clone, Default)]
pub struct Telemetry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    settings: Settings,
    exporter: Option<Exporter>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: HashMap<SessionId, (Activity, Origin)>,
    metrics: Metrics,
}

impl Telemetry {
    /// Reads `TRACEPARENT` and the standard `OTEL_*` variables.
    pub fn from_env() -> Result<Self, Error> {
        Self::from_vars(|name| std::env::var(name).ok())
    }

    /// As [`from_env`](Self::from_env), with variables from elsewhere.
    pub fn from_vars(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let (settings, destination) = settings::read(&lookup)?;
        let exporter = destination.map(Exporter::start).transpose()?;
        Ok(Self(Arc::new(Shared { settings, exporter, state: Mutex::default() })))
    }

    /// Takes in a session's next committed entry. The first one may be from the middle of a turn.
    pub fn observe(&self, session: &Session, entry: &Entry) {
        let origin = self.0.settings.origin(session);
        let is_traced = self.is_traced(origin);
        let with_content = is_traced && self.0.settings.with_content;
        let State { running, metrics } = &mut *lock(&self.0.state);
        let fresh = || (Activity::new(session, entry, with_content), origin);
        let mut activity = running.get_mut(&session.id);
        if matches!(entry.event, Event::SessionRunning | Event::Recovered | Event::ModelRequestStart { .. }) {
            activity = Some(running.entry(session.id).or_insert_with(fresh));
        }
        metrics.count(&entry.event);
        let ended = |work: Work| {
            metrics.record(&work);
            self.trace(origin, work);
        };
        match activity {
            Some((activity, _)) => activity.observe(entry, ended),
            None => fresh().0.observe(entry, ended),
        }
        if matches!(entry.event, Event::SessionIdle(_)) {
            running.remove(&session.id);
        }
    }

    /// Lets go of a session that this process no longer drives, as when it was deleted in mid-turn.
    pub fn forget(&self, session: SessionId) {
        let Some((activity, origin)) = lock(&self.0.state).running.remove(&session) else { return };
        for turn in activity.abandon(Timestamp::now()) {
            self.trace(origin, turn);
        }
    }

    /// This process's metrics, in Prometheus's text format 0.0.4.
    pub fn metrics(&self) -> String {
        let dropped = self.0.exporter.as_ref().map_or(0, Exporter::dropped);
        let state = lock(&self.0.state);
        state.metrics.render(state.running.len(), dropped)
    }

    /// The session's trace, as 32 hex digits: those of its id, or of `TRACEPARENT` if that is set.
    pub fn trace_id(&self, session: &Session) -> String {
        format!("{:032x}", self.0.settings.origin(session).trace)
    }

    /// Ends the turns under way and sends what is queued, for three seconds at most.
    pub async fn shutdown(&self) {
        let Some(exporter) = &self.0.exporter else { return };
        let running = Vec::from_iter(lock(&self.0.state).running.keys().copied());
        running.into_iter().for_each(|session| self.forget(session));
        exporter.flush().await;
    }

    fn is_traced(&self, origin: Origin) -> bool {
        self.0.exporter.is_some() && self.0.settings.is_sampled(origin)
    }

    fn trace(&self, origin: Origin, work: Work) {
        if let Some(exporter) = self.0.exporter.as_ref().filter(|_| self.is_traced(origin)) {
            exporter.send(span::of(work, origin, &self.0.settings));
        }
    }
}
