//! What `reinsman sprint` has done and what `reinsman history` sums up, which can only be read.

use reinsman_protocol::Timestamp;
use reinsman_quality::{
    history::{self, Report},
    sprint::{PublicSprint, Sprint},
};
use reinsman_request::requests;

use crate::{
    App,
    documents::{self, ApiResource},
    http::{Query, Result, Table},
};

pub(crate) fn routes(table: &mut Table) {
    let mut sprints = table.section("sprints", "/v1/sprints");
    sprints.get("list", "", documents::list::<Sprint>).about("List the sprints of `reinsman sprint`");
    sprints.get("retrieve", "/{sprint_id}", documents::retrieve::<Sprint>);

    let mut history = table.section("history", "/v1/history");
    history.get("retrieve", "", summary).about("Sum up sprints and eval runs, as `reinsman history` does");
}

requests! {
    struct Period { #[name = "created_at[gte]"] since: Option<Timestamp> }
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
