//! The reports of `reinsman eval` and `reinsman ablate`, which can only be read.

use axum::{Json, extract::State};
use reinsman_eval::{Report, stored_report};
use reinsman_store::Kind;
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Id, Query, Reply, Route},
    openapi::shapes,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("evals.list", "/v1/evals", documents::list::<Report>)
            .about("List the reports of `eval` and `ablate`")
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Eval>>(),
        Route::get("evals.retrieve", "/v1/evals/{eval_id}", retrieve)
            .about("Show a report with its trials")
            .gives::<shapes::Eval>(),
    ]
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
