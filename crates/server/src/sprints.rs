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
    http::{Query, Result, Route},
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("sprints.list", "/v1/sprints", documents::list::<Sprint>)
            .about("List the sprints of `reinsman sprint`"),
        Route::get("sprints.retrieve", "/v1/sprints/{sprint_id}", documents::retrieve::<Sprint>),
        Route::get("history.retrieve", "/v1/history", summary)
            .about("Sum up sprints and eval runs, as `reinsman history` does"),
    ]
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
