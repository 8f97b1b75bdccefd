//! The results of sprints and eval runs, and what they add up to.

mod report;

use reinsman_protocol::Timestamp;
use reinsman_store::{Kind, Page, Record, RecordQuery, Result, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::report::{Group, Report};

const RUN: Kind = "result";

/// One task, tried by one model to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub source: Source,
    pub task: String,
    pub model: String,
    /// From 0 to 10.
    pub score: f64,
    pub passed: bool,
    pub attempts: u32,
    /// US dollars at list price.
    pub cost: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RunSource")]
pub enum Source {
    Sprint,
    Eval,
}

impl Run {
    /// Stores this, in place of any run that was recorded under `id` before.
    pub async fn record(&self, store: &dyn Store, id: impl std::fmt::Display) -> Result<()> {
        store.commit(vec![store.putting(Record::new(RUN, format!("{RUN}_{id}"), self)).await?]).await
    }
}

/// The runs recorded since then, oldest first.
pub async fn runs(store: &dyn Store, since: Option<Timestamp>) -> Result<Vec<Run>> {
    let query = RecordQuery { kind: RUN, page: Page { since, ..Page::default() }, ..RecordQuery::default() };
    store.records(query).await?.iter().map(Record::parse).collect()
}
