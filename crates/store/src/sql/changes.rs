//! What each [`Write`] does to the tables.

use std::sync::Arc;

use reinsman_protocol::{Entry, SessionId};

use super::{
    Db,
    codec::encode,
    db::Scope,
    head::{Head, NewSession},
    hidden,
    log::{EntryRow, InputRow},
    records::{self, Inserter},
};
use crate::{Result, Write};

/// A [`Write`] with its documents encoded. It is applied again if its transaction is lost.
pub(super) type Change = Box<dyn Fn(&mut Transaction<'_>) -> Result<()> + Send + Sync>;

pub(super) struct Transaction<'a> {
    db: &'a dyn Db,
    scope: Scope<'a>,
    process: &'a str,
    inserter: Inserter<'a>,
    has_left_some: bool,
}

impl<'a> Transaction<'a> {
    fn head(&self, session: SessionId) -> Result<Head<'a>> {
        Head::of(self.db, self.scope, session)
    }
}

/// Says whether it may have left something to be erased in further steps.
pub(super) fn apply(db: &dyn Db, scope: Scope<'_>, process: &str, changes: &[Change]) -> Result<bool> {
    let mut transaction =
        Transaction { db, scope, process, inserter: Inserter::new(db, scope), has_left_some: false };
    changes.iter().try_for_each(|change| change(&mut transaction))?;
    transaction.inserter.check_parents().and(Ok(transaction.has_left_some))
}

pub(super) fn prepare(write: Write) -> Result<Change> {
    Ok(match write {
        Write::CreateSession(session) => {
            let new = NewSession::encode(session)?;
            Box::new(move |within| new.insert(within.db, within.scope, None))
        }
        Write::StageEntries { session, entries } => {
            let rows = rows_of(session, &entries)?;
            Box::new(move |within| hidden::stage(within.db, within.process, session, &rows))
        }
        Write::DiscardStaged(session) => Box::new(move |within| {
            within.has_left_some = true;
            hidden::discard(within.db, session)
        }),
        Write::CopySession { session, entries, summary } => {
            let id = session.id;
            let rows = rows_of(id, &entries)?;
            let new = NewSession::encode(session)?;
            Box::new(move |within| {
                new.insert(within.db, within.scope, hidden::staged(within.db, id)?)?;
                within.head(id)?.extend(&rows, &summary)
            })
        }
        Write::UpdateSession { session, revision } => {
            let body = encode(&session)?;
            Box::new(move |within| within.head(session.id)?.update(&session, &body, revision))
        }
        Write::ArchiveSession { session, at } => Box::new(move |within| within.head(session)?.archive(at)),
        Write::DeleteSession(session) => Box::new(move |within| {
            within.has_left_some = true;
            within.head(session)?.delete()
        }),
        Write::Enqueue { session, inputs } => {
            let rows = inputs.into_iter().map(InputRow::encode).collect::<Result<Vec<_>>>()?;
            Box::new(move |within| within.head(session)?.enqueue(&rows))
        }
        Write::Append { lease, entries, summary } => {
            let rows = rows_of(lease.session, &entries)?;
            Box::new(move |within| within.head(lease.session)?.append(lease, &rows, &summary))
        }
        Write::Insert(record) => {
            let body = encode(&record.body)?;
            Box::new(move |within| within.inserter.insert(&record, &body))
        }
        Write::Replace(record) => {
            let body = encode(&record.body)?;
            Box::new(move |within| records::replace(within.db, within.scope, &record, &body))
        }
        Write::Remove { kind, id } => Box::new(move |within| {
            within.has_left_some |= records::remove(within.db, within.scope, kind, &id)?;
            Ok(())
        }),
        Write::Expire { kind, before } => {
            Box::new(move |within| records::expire(within.db, within.scope, kind, before))
        }
    })
}

fn rows_of(session: SessionId, entries: &[Arc<Entry>]) -> Result<Vec<EntryRow>> {
    entries.iter().map(|entry| EntryRow::encode(session, entry)).collect()
}
