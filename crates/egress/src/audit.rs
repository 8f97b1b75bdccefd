//! The audit trail. Entries are written behind the requests' backs, many to a commit, and reads wait for them.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    sync::{Arc, Mutex},
};

use http::Method;
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_store::{self as store, Kind, Order, Page, Record, RecordQuery, Store, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, hosts::Target, lock};

const KIND: Kind = "egress";

/// A session keeps this many of its newest entries, and the first for each place that it has reached.
const KEPT: u64 = 10_000;

/// One request, or one tunnel that was not opened. It never holds a path, a query or a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: String,
    /// Counts the session's entries from 0, so it shows how many were dropped.
    pub number: u64,
    pub created_at: Timestamp,
    pub host: String,
    pub port: u16,
    pub method: String,
    pub allowed: bool,
    /// Why it was refused, or how it failed.
    pub reason: Option<String>,
    /// The secrets that were sent: a variable by its name, others by their id.
    pub secrets: Vec<String>,
}

/// A request under way. It is recorded when dropped, so a client that hangs up early still leaves a trace.
pub(crate) struct OpenRequest {
    trail: Option<(Arc<Audit>, SessionId)>,
    entry: AuditEntry,
    pub used: Used,
}

/// The names of the secrets that a request has been given so far.
#[derive(Clone, Default)]
pub(crate) struct Used(Arc<Mutex<BTreeSet<String>>>);

impl Used {
    pub(crate) fn insert(&self, name: String) {
        lock(&self.0).insert(name);
    }
}

impl OpenRequest {
    pub(crate) fn new(trail: Option<(Arc<Audit>, SessionId)>, target: &Target, method: &Method) -> Self {
        let entry = AuditEntry {
            host: target.host.to_string(),
            port: target.port,
            method: method.as_str().chars().take(16).collect(),
            allowed: true,
            ..AuditEntry::default()
        };
        Self { trail, entry, used: Used::default() }
    }

    pub(crate) fn end<T>(mut self, result: Result<T>) -> Result<T> {
        if let Err(error) = &result {
            self.entry.allowed = matches!(error, Error::Failed(_));
            self.entry.reason = Some(error.to_string());
        }
        result
    }

    /// For a tunnel whose requests get entries of their own.
    pub(crate) fn discard(mut self) {
        self.trail = None;
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let Some((audit, session)) = self.trail.take() else { return };
        let secrets = if self.entry.allowed { lock(&self.used.0).iter().cloned().collect() } else { vec![] };
        audit.push(
            session,
            AuditEntry { created_at: Timestamp::now(), secrets, ..mem::take(&mut self.entry) },
        );
    }
}

pub(crate) struct Audit {
    store: Arc<dyn Store>,
    pending: Mutex<HashMap<SessionId, Vec<AuditEntry>>>,
    writing: tokio::sync::Mutex<()>,
}

impl Audit {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, pending: Mutex::default(), writing: tokio::sync::Mutex::default() }
    }

    pub(crate) async fn flush(self: &Arc<Self>) {
        // In a task of its own, so that a caller who gives up loses no entries.
        reinsman_task::spawn(self.clone().write_pending()).await.ok();
    }

    fn push(self: Arc<Self>, session: SessionId, entry: AuditEntry) {
        let mut pending = lock(&self.pending);
        let needs_writer = pending.is_empty();
        let entries = pending.entry(session).or_default();
        if entries.len() < KEPT as usize {
            entries.push(entry);
        }
        drop(pending);
        if let (true, Ok(runtime)) = (needs_writer, tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.write_pending());
        }
    }

    async fn write_pending(self: Arc<Self>) {
        let _turn = self.writing.lock().await;
        let pending = mem::take(&mut *lock(&self.pending));
        let commits = pending.iter().map(async |(&session, entries)| {
            loop {
                match self.append(session, entries).await {
                    // Another process wrote to the same trail.
                    Err(store::Error::Duplicate(_) | store::Error::Stale) => {}
                    // The session was deleted.
                    Ok(()) | Err(store::Error::NotFound) => break,
                    Err(error) => break tracing::error!(%session, %error, "proxy: audit entries were lost"),
                }
            }
        });
        futures::future::join_all(commits.collect::<Vec<_>>()).await;
    }

    async fn append(&self, session: SessionId, entries: &[AuditEntry]) -> store::Result<()> {
        let id = |number: u64| format!("{session}_{number:012}");
        let newest =
            self.entries(session, Page { order: Order::NewestFirst, limit: 1, ..Page::default() }).await?;
        let (first, mut at) =
            newest.first().map(|last| (last.number + 1, last.created_at)).unwrap_or_default();
        let mut writes = Vec::new();
        for (number, entry) in (first..).zip(entries) {
            // Pages are sorted by time, so it must not run backwards.
            at = at.max(entry.created_at);
            let entry = AuditEntry { id: id(number), number, created_at: at, ..entry.clone() };
            writes.push(Write::Insert(
                Record { created_at: at, ..Record::new(KIND, &entry.id, &entry) }.under(session),
            ));
        }
        let old = (first..first + entries.len() as u64).filter_map(|number| number.checked_sub(KEPT));
        writes.extend(self.thin(session, old.map(id).collect()).await?);
        self.store.commit(writes).await
    }

    /// Removes old entries, but so that no flood of requests can hide where a session went, or with which secrets.
    async fn thin(&self, session: SessionId, old: Vec<String>) -> store::Result<Vec<Write>> {
        let (mut writes, mut places) = (Vec::new(), BTreeSet::new());
        let mut records =
            if old.is_empty() { Vec::new() } else { self.store.records_by_id(KIND, old).await? };
        records.sort_by(|a, b| a.id.cmp(&b.id));
        for record in records {
            let reached = record.parse_or_skip::<AuditEntry>().filter(|entry| entry.allowed);
            let place = reached.map(|it| format!("{} {} {:?}", it.host, it.port, it.secrets));
            let key = place.map(|place| blake3::hash(place.as_bytes()).to_string());
            let same = RecordQuery { key: key.clone(), ..RecordQuery::of(KIND).under(session) };
            let is_first =
                key.is_some() && places.insert(key.clone()) && self.store.records(same).await?.is_empty();
            writes.push(match is_first {
                true => Write::Replace(Record { key, ..record }),
                false => Write::Remove { kind: KIND, id: record.id },
            });
        }
        Ok(writes)
    }

    pub(crate) async fn entries(
        &self,
        session: SessionId,
        page: Page<(Timestamp, String)>,
    ) -> store::Result<Vec<AuditEntry>> {
        let query =
            RecordQuery { kind: KIND, parent: Some(session.to_string()), page, ..RecordQuery::default() };
        self.store.records(query).await?.iter().map(Record::parse).collect()
    }
}
