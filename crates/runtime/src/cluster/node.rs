//! A member of a cluster: a data directory, and whichever process serves from it at present.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reinsman_store::{Error, Kind, Record, Result, Store, Write};
use tokio::{sync::Mutex, time::Instant};

const ANSWER_GOOD_FOR: Duration = Duration::from_millis(250);

/// Its document is the name of the process, or null once that is leaving.
const KIND: Kind = "node";

#[derive(Clone)]
pub struct Node {
    id: Arc<str>,
    store: Arc<dyn Store>,
    /// Whether other nodes are up, and when that was so.
    answers: Arc<Mutex<HashMap<String, (bool, Instant)>>>,
}

impl Node {
    /// Keeps the id that it had `earlier`, if the database knows it.
    pub async fn join(store: Arc<dyn Store>, earlier: Option<&str>) -> Result<Self> {
        let id = match earlier {
            Some(id) if store.record(KIND, id).await?.is_some() => id.to_owned(),
            _ => {
                store.commit(vec![Write::Insert(Record::new(KIND, store.process(), &()))]).await?;
                store.process()
            }
        };
        let node = Self { id: id.into(), store, answers: Arc::default() };
        node.be_served_by(Some(node.store.process())).await?;
        Ok(node)
    }

    pub fn id(&self) -> &str {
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
        let Some(record) = self.store.record(KIND, other).await? else { return Ok(false) };
        match record.parse::<Option<String>>()? {
            Some(process) => self.store.is_alive(&process).await,
            None => Ok(false),
        }
    }

    async fn be_served_by(&self, process: Option<String>) -> Result<()> {
        let record = self.store.record(KIND, &self.id).await?.ok_or(Error::NotFound)?;
        self.store.commit(vec![Write::Replace(record.with_body(&process))]).await
    }
}
