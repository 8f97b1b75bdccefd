//! The reports of `reinsman eval` and `reinsman ablate`, which can only be read.

use axum::{Json, Router, extract::State, routing::get};
use reinsman_eval::{Report, stored_report};
use reinsman_store::Kind;
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Id, Query, Reply},
};

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/v1/evals", get(documents::list::<Report>)).route("/v1/evals/{id}", get(retrieve))
}

impl Document for Report {
    const KIND: Kind = reinsman_eval::KIND;

    fn to_public(&self) -> Value {
        json!(self)
    }
}

async fn retrieve(State(app): State<App>, Id(id): Id<String>, query: Query) -> Reply {
    query.finish()?;
    let Stored { record, .. } = Stored::<Report>::find(&app, &id).await?;
    let document = stored_report(app.store(), &record).await?;
    Ok(Json(Stored { record, document }.to_public()))
}
