//! A member of a cluster: a data directory, and whichever process serves from it at present.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use reinsman_protocol::SessionId;
use reinsman_sandbox::Sandboxes;
use reinsman_store::{Error, Kind, Record, Result, Store, Write};
use tokio::{sync::Mutex, time::Instant};

use super::Services;

const ANSWER_GOOD_FOR: Duration = Duration::from_millis(250);

/// Its document is the name of the process, or null once that is leaving.
const KIND: Kind = "node";

/// The file with the node's id: in the data directory, and in the directory of each session that came through it.
/// No other directory is ever erased as a leftover, since it may belong to another database.
const MARK: &str = "node.id";

#[derive(Clone)]
pub struct Node {
    id: Arc<str>,
    store: Arc<dyn Store>,
    sandboxes: Sandboxes,
    /// Whether other nodes are up, and when that was so.
    answers: Arc<Mutex<HashMap<String, (bool, Instant)>>>,
}

impl Node {
    /// Keeps the id that it had, if the database knows it.
    pub async fn join(services: &Services, data_dir: &Path) -> io::Result<Self> {
        let (store, file) = (services.store.clone(), data_dir.join(MARK));
        let id = match fs::read_to_string(&file).map(|text| text.trim().to_owned()) {
            Ok(id) if store.record(KIND, &id).await?.is_some() => id,
            _ => {
                let id = store.process();
                store.commit(vec![Write::Insert(Record::new(KIND, &id, &()))]).await?;
                fs::write(&file, &id).and_then(|()| fs::File::open(&file)?.sync_all())?;
                id
            }
        };
        let node =
            Self { id: id.into(), store, sandboxes: services.sandboxes.clone(), answers: Arc::default() };
        node.be_served_by(Some(node.store.process())).await?;
        Ok(node)
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) async fn leave(&self) -> Result<()> {
        self.be_served_by(None).await
    }

    pub(crate) async fn is_up(&self, other: &str) -> Result<bool> {
        // Held across the question, so that all the sessions of a lost node share one answer.
        let mut answers = self.answers.lock().await;
        answers.retain(|_, (_, at)| at.elapsed() < ANSWER_GOOD_FOR);
        if let Some(&(is_up, _)) = answers.get(other) {
            return Ok(is_up);
        }
        let is_up = self.ask_if_up(other).await?;
        answers.insert(other.to_owned(), (is_up, Instant::now()));
        Ok(is_up)
    }

    async fn ask_if_up(&self, other: &str) -> Result<bool> {
        match self
            .store
            .record(KIND, other)
            .await?
            .map(|it| it.parse::<Option<String>>())
            .transpose()?
            .flatten()
        {
            Some(process) => self.store.is_alive(&process).await,
            None => Ok(false),
        }
    }

    pub(crate) fn has_files(&self, session: SessionId) -> bool {
        fs::read(self.mark_of(session)).is_ok_and(|id| id == self.id.as_bytes())
    }

    pub(super) fn mark(&self, session: SessionId) {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(self.sandboxes.session_dir(session));
        if let Err(error) = made.and_then(|()| fs::write(self.mark_of(session), &*self.id)) {
            tracing::warn!("the files of {session} may be left on this node when it moves: {error}");
        }
    }

    /// Erases this node's files of a session that has moved.
    pub(crate) async fn forget(&self, session: SessionId) {
        for sandbox in self.sandboxes.all_of(session) {
            if let Err(error) = self.sandboxes.forget(sandbox).await {
                tracing::warn!("the files of {session} could not all be erased: {error}");
            }
        }
    }

    /// Those whose files are here.
    pub(crate) async fn sessions(&self) -> Vec<SessionId> {
        let node = self.clone();
        let list = tokio::task::spawn_blocking(move || {
            let any = node.sandboxes.session_dir(SessionId::random());
            let entries = any.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
            let sessions = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            sessions.filter(|&session| node.has_files(session)).collect()
        });
        list.await.unwrap_or_default()
    }

    fn mark_of(&self, session: SessionId) -> PathBuf {
        self.sandboxes.session_dir(session).join(MARK)
    }

    async fn be_served_by(&self, process: Option<String>) -> Result<()> {
        let record = self.store.record(KIND, &self.id).await?.ok_or(Error::NotFound)?;
        self.store.commit(vec![Write::Replace(record.with_body(&process))]).await
    }
}
