//! What `reinsman sprint` has done and what `reinsman history` sums up, which can only be read.

use axum::{Json, Router, extract::State, routing::get};
use reinsman_quality::{
    history::{self, Report},
    sprint::Sprint,
};
use reinsman_store::Kind;
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document},
    http::{Query, Reply},
};

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/v1/sprints", get(documents::list::<Sprint>))
        .route("/v1/sprints/{id}", get(documents::retrieve::<Sprint>))
        .route("/v1/history", get(summary))
}

impl Document for Sprint {
    const KIND: Kind = "sprint";

    fn to_public(&self) -> Value {
        Sprint::to_public(self)
    }
}

async fn summary(State(app): State<App>, mut query: Query) -> Reply {
    let since = query.take("created_at[gte]")?;
    query.finish()?;
    Ok(Json(json!(Report::of(&history::runs(app.store(), since).await?))))
}
