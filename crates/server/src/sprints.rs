//! What `reinsman sprint` has done and what `reinsman history` sums up, which can only be read.

use axum::{Json, extract::State};
use reinsman_protocol::{Object, Timestamp};
use reinsman_quality::{
    history::{self, Report},
    sprint::{SPRINT, Sprint},
};
use reinsman_store::Kind;
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document},
    http::{Query, Reply, Route},
    openapi::shapes,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("sprints.list", "/v1/sprints", documents::list::<Sprint>)
            .about("List the sprints of `reinsman sprint`")
            .query::<shapes::ArchiveListing>()
            .gives::<Object>(),
        Route::get("sprints.retrieve", "/v1/sprints/{sprint_id}", documents::retrieve::<Sprint>)
            .gives::<Object>(),
        Route::get("history.retrieve", "/v1/history", summary)
            .about("Sum up sprints and eval runs, as `reinsman history` does")
            .query::<Period>()
            .gives::<Object>(),
    ]
}

#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "it only describes a query")]
struct Period {
    #[schemars(rename = "created_at[gte]")]
    since: Option<Timestamp>,
}

impl Document for Sprint {
    const KIND: Kind = SPRINT;

    fn to_public(&self) -> Value {
        Sprint::to_public(self)
    }
}

async fn summary(State(app): State<App>, mut query: Query) -> Reply {
    let since = query.take("created_at[gte]")?;
    query.finish()?;
    Ok(Json(json!(Report::of(&history::runs(app.store(), since).await?))))
}
