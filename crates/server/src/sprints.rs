//! What `reinsman sprint` has done and what `reinsman history` sums up, which can only be read.

use reinsman_protocol::Timestamp;
use reinsman_quality::{
    history::{self, Report, Source},
    sprint::{PublicSprint, Sprint},
};
use reinsman_request::{requests, words};
use reinsman_store::Page;

use crate::{
    App,
    documents::{self, ApiResource},
    http::{Listing, PageQuery, Query, Result, Table, replies},
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut sprints = table.section("sprints", "/v1/sprints");
    sprints.get("list", "", documents::list::<Sprint>).about("List the sprints of `reinsman sprint`");
    sprints.get("retrieve", "/{sprint_id}", documents::retrieve::<Sprint>);

    let mut history = table.section("history", "/v1/history");
    history.get("retrieve", "", summary).about("Sum up sprints and eval runs, as `reinsman history` does");
    history.get("runs.list", "/runs", runs).about("List the runs behind one group of the history");
}

requests! {
    struct Period { #[name = "created_at[gte]"] since: Option<Timestamp> }

    struct GroupQuery { task: String, model: String, source: GroupSource, rest: PageQuery<100> }
}

words! {
    enum GroupSource { Sprint, Eval }
}

replies! {
    struct HistoryRun {
        /// That of the sprint, or of an eval run's session.
        id: String,
        created_at: Timestamp,
        score: f64,
        passed: bool,
        attempts: u32,
        cost: f64,
    }
}

impl ApiResource for Sprint {
    type Fields = PublicSprint;

    fn fields(&self) -> PublicSprint {
        self.to_public()
    }
}

async fn summary(app: App, Query(Period { since }): Query<Period>) -> Result<Report> {
    Ok(Report::of(&history::runs(app.store(), since).await?))
}

async fn runs(app: App, Query(query): Query<GroupQuery>) -> Result<Listing<HistoryRun>> {
    let page: Page<(Timestamp, String)> = query.rest.newest_first()?;
    let (order, limit) = (page.order, page.limit);
    let source = match query.source {
        GroupSource::Sprint => Source::Sprint,
        GroupSource::Eval => Source::Eval,
    };
    let group = (query.task.as_str(), query.model.as_str(), source);
    let found = history::runs_of(app.store(), group, Page { limit: limit + 1, ..page }).await?;
    Ok(Listing::new(found, order, limit, |(key, _)| key.clone()).filter_map(|((created_at, id), run)| {
        let history::Run { score, passed, attempts, cost, .. } = run;
        Some(HistoryRun { id, created_at, score, passed, attempts, cost })
    }))
}
