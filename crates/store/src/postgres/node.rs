//! This process among the others: it renews all its leases with one row, and trades news with them.
//!
//! News goes out after a commit and not within it, since PostgreSQL commits transactions that notify one at
//! a time. So news can be lost, and now and then every node is told to look for itself.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc as blocking},
    time::Duration,
};

use reinsman_protocol::SessionId;
use tokio::{
    sync::{mpsc, watch},
    time::{self, Instant, MissedTickBehavior},
};
use tokio_postgres::Client;
use uuid::Uuid;

use super::server::Server;
use crate::{
    Error, News, Result,
    news::Subscribers,
    sql::{Db, Owners, values},
};

const RENEWALS_PER_LEASE: u32 = 4;
const SWEEP_EVERY: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(100);
const LONGEST_GOODBYE: Duration = Duration::from_secs(2);

/// A payload must be under 8000 bytes.
const SESSIONS_PER_NOTIFICATION: usize = 200;

/// Dropping it frees its leases.
pub(super) struct Node {
    liveness: Arc<Liveness>,
    lease: Duration,
    announcements: Option<mpsc::UnboundedSender<Vec<SessionId>>>,
    /// Disconnects when the heartbeat has left.
    left: std::sync::Mutex<blocking::Receiver<()>>,
}

struct Liveness {
    us: String,
    /// After an outage everyone's leases have run out, so all get the time of one lease to come back.
    /// `None` during the outage.
    lenient_until: watch::Receiver<Option<Instant>>,
}

struct Heartbeat {
    server: Arc<Server>,
    us: String,
    lease: Duration,
    subscribers: Subscribers,
    lenient_until: watch::Sender<Option<Instant>>,
    /// No later than the database thinks that our leases end.
    safe_until: watch::Sender<Instant>,
}

impl Node {
    /// Blocks.
    pub(super) fn join(server: Arc<Server>, lease: Duration, subscribers: Subscribers) -> Result<Self> {
        const TIDY: &str = "DELETE FROM nodes WHERE expires_at < now() - interval '1 day';
                            DELETE FROM commits WHERE at < now() - interval '30 days'";
        let us = Uuid::now_v7().simple().to_string();
        let now = Instant::now();
        let lenient_until = watch::Sender::new(Some(now));
        let safe_until = watch::Sender::new(now);
        let liveness = Arc::new(Liveness { us: us.clone(), lenient_until: lenient_until.subscribe() });
        let heartbeat =
            Heartbeat { server: server.clone(), us, lease, subscribers, lenient_until, safe_until };
        let client = server.runtime().block_on(heartbeat.connect())?;
        server.runtime().block_on(client.batch_execute(TIDY))?;
        let ((announcements, changes), (leaving, left)) = (mpsc::unbounded_channel(), blocking::channel());
        server.runtime().spawn(async move {
            heartbeat.run(client, changes).await;
            drop(leaving);
        });
        Ok(Self { liveness, lease, announcements: Some(announcements), left: left.into() })
    }

    pub(super) fn liveness(&self) -> Arc<dyn Owners> {
        self.liveness.clone()
    }

    pub(super) fn lease(&self) -> Duration {
        self.lease
    }

    /// Tells the other nodes of a commit, which changed these sessions.
    pub(super) fn announce(&self, sessions: Vec<SessionId>) {
        if let Some(announcements) = &self.announcements {
            announcements.send(sessions).ok();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.announcements.take();
        if let Ok(left) = self.left.get_mut() {
            left.recv_timeout(LONGEST_GOODBYE).ok();
        }
    }
}

impl Owners for Liveness {
    fn us(&self) -> &str {
        &self.us
    }

    fn is_alive(&self, db: &dyn Db, other: &str) -> Result<bool> {
        let is_lenient = self.lenient_until.borrow().is_none_or(|until| Instant::now() < until);
        let sql = "SELECT expires_at > clock_timestamp() FROM nodes WHERE id = ?";
        Ok(db
            .first(sql, values![other], |row| row.get(0))?
            .is_some_and(|is_current| is_current || is_lenient))
    }
}

impl Heartbeat {
    async fn run(self, mut client: Client, mut changes: mpsc::UnboundedReceiver<Vec<SessionId>>) {
        let stay = async {
            while let Err(error) = self.serve(&client, &mut changes).await {
                tracing::warn!("{error} (connecting again)");
                self.lenient_until.send_replace(None);
                client = loop {
                    match self.connect().await {
                        Ok(client) => break client,
                        Err(_) if changes.is_closed() => return,
                        Err(_) => time::sleep(RECONNECT_AFTER).await,
                    }
                };
                self.lenient_until.send_replace(Some(Instant::now() + self.lease));
            }
        };
        tokio::select! { biased; () = self.report_lapses() => {}, () = stay => {} }
    }

    async fn connect(&self) -> Result<Client> {
        let us = self.us.clone();
        let subscribers = self.subscribers.clone();
        let hear = move |payload: &str| {
            let mut words = payload.split(' ');
            if words.next() != Some(&us) {
                subscribers.publish(words.flat_map(str::parse).map(News::Session));
            }
        };
        let client = self.server.client(hear).await?;
        // A renewal that a crash loses does no harm, and must not wait for a busy disk.
        client.batch_execute("SET synchronous_commit = off; LISTEN reinsman").await?;
        self.renew(&client).await.and(Ok(client))
    }

    /// Returns once the node has left.
    async fn serve(
        &self,
        client: &Client,
        changes: &mut mpsc::UnboundedReceiver<Vec<SessionId>>,
    ) -> Result<()> {
        let [mut renewals, mut sweeps] = [self.lease / RENEWALS_PER_LEASE, SWEEP_EVERY].map(|period| {
            let mut ticks = time::interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                biased;
                _ = renewals.tick() => self.renew(client).await?,
                _ = sweeps.tick() => self.subscribers.publish([News::Unknown]),
                count = changes.recv_many(&mut batch, usize::MAX) => match count {
                    0 => return Ok(client.execute("DELETE FROM nodes WHERE id = $1", &[&self.us]).await.map(drop)?),
                    _ => self.notify(client, batch.into_iter().flatten().collect()).await?,
                },
            }
        }
    }

    async fn renew(&self, client: &Client) -> Result<()> {
        let sql = "INSERT INTO nodes VALUES ($1, clock_timestamp() + make_interval(secs => $2))
                   ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at";
        let asked = Instant::now();
        client.execute(sql, &[&self.us, &self.lease.as_secs_f64()]).await?;
        self.safe_until.send_replace(asked + self.lease);
        Ok(())
    }

    /// The payload is our id, and then those of the sessions.
    async fn notify(&self, client: &Client, mut sessions: BTreeSet<SessionId>) -> Result<(), Error> {
        loop {
            let named = std::iter::from_fn(|| sessions.pop_first()).take(SESSIONS_PER_NOTIFICATION);
            let payload = String::from_iter(named.map(|session| format!(" {session}")));
            client.batch_execute(&format!("NOTIFY reinsman, '{}{payload}'", self.us)).await?;
            if sessions.is_empty() {
                return Ok(());
            }
        }
    }

    async fn report_lapses(&self) {
        let mut safe_until = self.safe_until.subscribe();
        loop {
            let deadline = *safe_until.borrow_and_update();
            tokio::select! {
                biased;
                () = time::sleep_until(deadline) => {
                    tracing::warn!("store: this node could not renew its leases in time, so others may take its sessions");
                    self.subscribers.publish([News::LeasesLapsed]);
                    safe_until.changed().await.ok();
                }
                _ = safe_until.changed() => {}
            }
        }
    }
}
