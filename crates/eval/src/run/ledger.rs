//! An evaluation in the store: its report, and under that a record of each attempt at a run.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    path::Path,
    sync::{Arc, Mutex},
};

use reinsman_protocol::{SessionId, lock};
use reinsman_store::{self as store, Document, Kind, Record, RecordQuery, Store, Write};
use serde::{Deserialize, Serialize};

use crate::{Error, PartName, Report, Result, Trial};

/// The records that hold a [`Report`] without its trials.
pub const KIND: Kind = "eval";

impl Document for Report {
    const KIND: Kind = KIND;
}
const ATTEMPT: Kind = "eval_attempt";

pub(super) struct Ledger {
    store: Arc<dyn Store>,
    id: String,
    records: Mutex<Records>,
    /// Locked, so that no other process does the same runs.
    _hold: File,
}

#[derive(Default)]
struct Records {
    /// The last attempt at each run.
    attempts: BTreeMap<Key, Attempt>,
    spent: f64,
}

type Key = (String, Vec<PartName>, String, u32);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub session: SessionId,
    pub trial: Trial,
    pub stage: AttemptStage,
    /// In US dollars, with the grader's share.
    pub spent: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AttemptStage {
    Begun,
    /// It was cut short, and another is owed.
    Void,
    Ended,
}

/// A stored report, with its trials.
pub async fn stored_report(store: &dyn Store, record: &Record) -> store::Result<Report> {
    Ok(Report { trials: Records::read(store, &record.id).await?.trials(), ..record.parse()? })
}

impl Ledger {
    /// A new one, or the one named `resume` with its report so far.
    pub(super) async fn open(
        store: Arc<dyn Store>,
        resume: Option<&str>,
        data_dir: &Path,
    ) -> Result<(Self, Option<Report>)> {
        let (id, earlier) = match resume {
            Some(id) => (id.into(), Some(find(&*store, id).await?.parse()?)),
            None => (format!("eval_{}", uuid::Uuid::now_v7().simple()), None),
        };
        let _hold = hold(&data_dir.join("holds"), &id)?;
        Ok((Self { records: Records::read(&*store, &id).await?.into(), store, id, _hold }, earlier))
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn spent(&self) -> f64 {
        lock(&self.records).spent
    }

    pub(super) fn trials(&self) -> Vec<Trial> {
        lock(&self.records).trials()
    }

    pub(super) fn has_judged(&self, run: &Trial) -> bool {
        lock(&self.records)
            .attempts
            .get(&key(run))
            .is_some_and(|it| it.stage == AttemptStage::Ended && it.trial.is_judged())
    }

    /// The attempt at this run that a dead process left.
    pub(super) fn begun(&self, run: &Trial) -> Option<Attempt> {
        lock(&self.records).attempts.get(&key(run)).filter(|it| it.stage == AttemptStage::Begun).cloned()
    }

    /// Notes that an attempt has now cost `total`.
    pub(super) fn charge(&self, attempt: &mut Attempt, total: f64) {
        lock(&self.records).spent += total - std::mem::replace(&mut attempt.spent, total);
    }

    /// Stores the attempt as it is now, in one transaction with `writes`.
    pub(super) async fn note(&self, attempt: &Attempt, writes: Vec<Write>) -> Result<()> {
        self.put(
            Record::new(ATTEMPT, format!("{}.{}", self.id, attempt.session), attempt).under(&self.id),
            writes,
        )
        .await?;
        lock(&self.records).attempts.insert(key(&attempt.trial), attempt.clone());
        Ok(())
    }

    pub(super) async fn save(&self, report: &Report) -> Result<()> {
        self.put(Record::new(KIND, &self.id, &Report { trials: Vec::new(), ..report.clone() }), Vec::new())
            .await
    }

    async fn put(&self, record: Record, mut writes: Vec<Write>) -> Result<()> {
        writes.push(match self.store.record(record.kind, &record.id).await? {
            Some(stored) => Write::Replace(stored.with_body(&record.body)),
            None => Write::Insert(record),
        });
        Ok(self.store.commit(writes).await?)
    }
}

impl Records {
    async fn read(store: &dyn Store, id: &str) -> store::Result<Self> {
        let mut records = Self::default();
        let query = RecordQuery { kind: ATTEMPT, parent: Some(id.into()), ..RecordQuery::default() };
        for record in store.records(query).await? {
            let mut attempt: Attempt = record.parse()?;
            if attempt.stage == AttemptStage::Begun {
                let session = store.session(attempt.session).await?;
                attempt.spent = session.map_or(0.0, |stored| stored.summary.spend.cost.dollars());
            }
            records.spent += attempt.spent;
            records.attempts.insert(key(&attempt.trial), attempt);
        }
        Ok(records)
    }

    fn trials(&self) -> Vec<Trial> {
        self.attempts
            .values()
            .filter(|it| it.stage == AttemptStage::Ended)
            .map(|it| it.trial.clone())
            .collect()
    }
}

pub(crate) async fn find(store: &dyn Store, id: &str) -> Result<Record> {
    store.record(KIND, id).await?.ok_or_else(|| Error::Invalid(format!("there is no evaluation {id}")))
}

fn key(run: &Trial) -> Key {
    (run.model.clone(), run.without.clone(), run.task.clone(), run.repeat)
}

fn hold(holds: &Path, id: &str) -> Result<File> {
    let file =
        fs::create_dir_all(holds).and_then(|()| File::create(holds.join(id))).map_err(TryLockError::Error);
    file.and_then(|file| file.try_lock().map(|()| file)).map_err(|error| {
        Error::Unavailable(match error {
            TryLockError::WouldBlock => format!("{id} is being run by another process"),
            TryLockError::Error(error) => format!("store: {}: {error}", holds.display()),
        })
    })
}
