//! A process's way to the database. Each call may fail before it gets there, or after it has taken effect.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use reinsman_protocol::{Entry, EventId, Input, SessionId};
use reinsman_store::*;
use tokio::sync::{broadcast, watch};

use crate::{
    database::{Database, Row},
    process::Process,
    weather::Engine,
    world::{Lane, Mark},
};

impl Process {
    async fn read<T>(&self, lane: Lane, what: &str, read: impl FnOnce(&mut Database) -> T) -> Result<T> {
        self.travel(lane, what).await?;
        let found = read(&mut self.world.state().database);
        self.note(lane, format_args!("reads {what}"));
        self.step(lane).await;
        Ok(found)
    }

    /// `write` also says whether it changed anything.
    async fn write<T: std::fmt::Debug>(
        &self,
        session: SessionId,
        what: &str,
        write: impl FnOnce(&mut Row) -> (Result<T>, bool),
    ) -> Result<T> {
        let (world, lane) = (&self.world, Some(session));
        self.travel(lane, what).await?;
        let (outcome, has_changed) = write(world.state().database.row(session));
        self.note(lane, format_args!("{what}: {outcome:?}"));
        if has_changed && world.weather.engine == Engine::Sqlite {
            self.announce(News::Unknown);
        }
        self.travel(lane, what).await.inspect_err(|_| {
            if has_changed {
                world.mark(Mark::FailedButLanded)
            }
        })?;
        if world.weather.engine == Engine::Postgres && world.roll(0..10) > 0 {
            self.announce(News::Session(session));
        }
        outcome.inspect_err(|error| match error {
            Error::Fenced => world.mark(Mark::Fenced),
            Error::Unstorable(_) => world.mark(Mark::Unstorable),
            _ => {}
        })
    }

    async fn travel(&self, lane: Lane, what: &str) -> Result<()> {
        self.step(lane).await;
        if !self.world.strikes(self.world.weather.store_errors) {
            return Ok(());
        }
        self.world.mark(Mark::StoreError);
        self.note(lane, format_args!("gets an error for {what}"));
        Err(Error::Unavailable("the connection broke".into()))
    }

    fn announce(&self, news: News) {
        for other in self.world.state().processes.values().filter(|it| it.number != self.number) {
            other.news.send(news).ok();
        }
    }
}

#[async_trait]
impl Store for Process {
    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let [write] = <[Write; 1]>::try_from(writes).expect("without webhooks, a commit is one write");
        let words = match &write {
            Write::Append { entries, .. } => {
                Vec::from_iter(["append"].into_iter().chain(entries.iter().map(|it| it.event.kind())))
            }
            Write::Enqueue { inputs, .. } => vec!["enqueue", inputs[0].event.kind()],
            Write::Insert(record) | Write::Replace(record) => {
                self.travel(None, record.kind).await?;
                self.world.state().database.records.insert(record.id.clone(), record.clone());
                return self.travel(None, record.kind).await;
            }
            other => unreachable!("nothing here writes {other:?}"),
        };
        self.write(write.session().unwrap(), &words.join(" "), |row| {
            let outcome = row.write(write);
            let has_changed = outcome.is_ok();
            (outcome, has_changed)
        })
        .await
    }

    async fn acquire(&self, session: SessionId) -> Result<Option<Lease>> {
        let us = self.world.state().processes[&self.number].clone();
        self.write(session, "acquire", |row| {
            let lease = row.acquire(&us);
            (Ok(lease), lease.is_some())
        })
        .await
    }

    async fn release(&self, lease: Lease) -> Result<()> {
        self.write(lease.session, "release", |row| {
            row.release(lease);
            (Ok(()), true)
        })
        .await
    }

    async fn slice(&self, session: SessionId, from: u64, to: u64) -> Result<Vec<Entry>> {
        self.read(Some(session), "the log", |database| {
            let entries = database.row(session).log.iter().take(to as usize).skip(from as usize);
            entries.map(|entry| Entry::clone(entry)).collect()
        })
        .await
    }

    async fn queued(&self, session: SessionId) -> Result<Vec<Input>> {
        self.read(Some(session), "the queue", |database| database.row(session).queue.clone()).await
    }

    async fn position_of(&self, session: SessionId, event: EventId) -> Result<Option<u64>> {
        self.read(Some(session), "a position", |database| {
            database.row(session).log.iter().find(|entry| entry.id == event).map(|entry| entry.position)
        })
        .await
    }

    async fn session(&self, id: SessionId) -> Result<Option<StoredSession>> {
        self.read(Some(id), "the row", |database| Some(database.row(id).stored())).await
    }

    async fn progress(&self, sessions: Vec<SessionId>) -> Result<Vec<Progress>> {
        self.read(None, "progress", |database| {
            let asked = database.rows.iter().filter(|(id, _)| sessions.contains(id));
            Vec::from_iter(asked.map(|(&session, row)| Progress {
                session,
                length: row.log.len() as u64,
                has_queue: !row.queue.is_empty(),
            }))
        })
        .await
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>> {
        self.read(None, "the orphans", |database| {
            let orphans = database.rows.iter().filter(|(_, row)| row.has_work() && row.holder().is_none());
            orphans.map(|(id, _)| *id).collect()
        })
        .await
    }

    /// The runtime asks only for webhook endpoints, of which there are none.
    async fn records(&self, _: RecordQuery) -> Result<Vec<Record>> {
        self.read(None, "the endpoints", |_| Vec::new()).await
    }

    async fn record(&self, kind: Kind, id: &str) -> Result<Option<Record>> {
        let known = self.read(None, kind, |database| database.records.get(id).cloned()).await?;
        if kind == "checkpoint" {
            return Ok(known.inspect(|_| self.world.mark(Mark::Checkpoint)));
        }
        // Every node has joined before.
        Ok(known.or_else(|| Some(Record::new(kind, id, &()))))
    }

    fn process(&self) -> String {
        self.number.to_string()
    }

    async fn is_alive(&self, process: &str) -> Result<bool> {
        let process = self.world.state().processes[&process.parse().unwrap()].clone();
        self.read(None, "a lease", |_| process.holds_leases()).await
    }

    fn news(&self) -> broadcast::Receiver<News> {
        self.news.subscribe()
    }

    // Only the server and the live effects use the rest.

    async fn events(&self, _: EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
        unreachable!()
    }

    async fn sessions(&self, _: SessionQuery) -> Result<Vec<StoredSession>> {
        unreachable!()
    }

    async fn records_by_key(&self, _: Kind, _: Range<String>, _: usize) -> Result<Vec<Record>> {
        unreachable!()
    }

    async fn bytes_used(&self) -> Result<u64> {
        unreachable!()
    }

    /// There is one tenant.
    fn within(&self, _: &TenantName) -> Arc<dyn Store> {
        self.itself.upgrade().expect("it is still held")
    }

    fn changes_elsewhere(&self) -> watch::Receiver<()> {
        unreachable!()
    }
}
