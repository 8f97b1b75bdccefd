//! The results of sprints and eval runs, and what they add up to.

mod report;

use futures::TryStreamExt;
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
    /// Of a sprint that escalates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_tier: Option<FirstTier>,
}

/// The cheap generator that a sprint began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstTier {
    pub name: String,
    pub passed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RunSource")]
pub enum Source {
    Sprint,
    Eval,
}

impl Run {
    /// Stands between the tiers in the `model` of a sprint that escalates.
    pub const THEN: &str = " > ";

    pub fn has_model(&self, model: &str) -> bool {
        let is_it =
            |tier: &str| tier == model || tier.rsplit_once('@').is_some_and(|(name, _)| name == model);
        self.model == model || self.first_tier.is_some() && self.model.split(Self::THEN).any(is_it)
    }

    /// Stores this, in place of any run that was recorded under `id` before.
    pub async fn record(&self, store: &dyn Store, id: impl std::fmt::Display) -> Result<()> {
        store.commit(vec![store.putting(Record::new(RUN, format!("{RUN}_{id}"), self)).await?]).await
    }
}

/// The runs of one task by one model, from the start of `page` on. With each comes the time at which it was recorded,
/// and the id of its sprint or its session.
pub async fn runs_of(
    store: &dyn Store,
    (task, model, source): (&str, &str, Source),
    page: Page<(Timestamp, String)>,
) -> Result<Vec<((Timestamp, String), Run)>> {
    let prefix = format!("{RUN}_");
    let limit = page.limit;
    let after = page.after.clone().map(|(at, id)| (at, format!("{prefix}{id}")));
    let mut records = store.walk_records(RecordQuery::of(RUN).page(Page { after, ..page }));
    let mut found = Vec::new();
    while found.len() < limit
        && let Some(record) = records.try_next().await?
    {
        let run = record.parse::<Run>()?;
        if run.task == task && run.model == model && run.source == source {
            found.push(((record.created_at, record.id.trim_start_matches(&prefix).to_owned()), run));
        }
    }
    Ok(found)
}

/// The runs recorded since then, oldest first.
pub async fn runs(store: &dyn Store, since: Option<Timestamp>) -> Result<Vec<Run>> {
    let query = RecordQuery { kind: RUN, page: Page { since, ..Page::default() }, ..RecordQuery::default() };
    store.records(query).await?.iter().map(Record::parse).collect()
}
