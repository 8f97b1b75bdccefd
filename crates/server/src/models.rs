//! The models that this server knows and has a key for.

use axum::{Json, extract::State};
use reinsman_model::Listed;
use reinsman_protocol::Timestamp;
use serde_json::{Value, json};

use crate::{
    App,
    http::{Error, Id, Query, Reply, Route},
    openapi::shapes,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("models.list", "/v1/models", list)
            .query::<shapes::ModelListing>()
            .gives::<shapes::ModelPage>(),
        Route::get("models.retrieve", "/v1/models/{*model_id}", retrieve).gives::<shapes::Model>(),
    ]
}

async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let (after, before) = (query.take::<String>("after_id")?, query.take::<String>("before_id")?);
    let (limit, stages) = (query.take("limit")?.unwrap_or(20), query.take_all("lifecycle"));
    query.finish()?;
    if !(1..=1000).contains(&limit) {
        return Err(Error::invalid("limit", "must be 1 to 1000"));
    }
    if !stages.iter().all(|stage| ["active", "deprecated", "retired"].contains(&&**stage)) {
        return Err(Error::invalid("lifecycle", "must be `active`, `deprecated` or `retired`"));
    }
    let mut models = app.services.models.list();
    models.retain(|model| match stages.is_empty() {
        true => !model.is_retired,
        false => stages.iter().any(|stage| stage == lifecycle(model)),
    });
    let index = |name, id: String| {
        let index = models.iter().position(|model| model.name == id);
        index.ok_or_else(|| Error::invalid(name, "not a model of this list"))
    };
    let (page, has_more) = match (after, before) {
        (Some(_), Some(_)) => return Err(Error::invalid("before_id", "cannot be combined with `after_id`")),
        (None, Some(id)) => {
            let earlier = &models[..index("before_id", id)?];
            (&earlier[earlier.len().saturating_sub(limit)..], earlier.len() > limit)
        }
        (after, None) => {
            let later = &models[after.map_or(Ok(0), |id| index("after_id", id).map(|at| at + 1))?..];
            (&later[..later.len().min(limit)], later.len() > limit)
        }
    };
    Ok(Json(json!({
        "data": Vec::from_iter(page.iter().map(to_public)),
        "has_more": has_more,
        "first_id": page.first().map(|model| &model.name),
        "last_id": page.last().map(|model| &model.name),
    })))
}

async fn retrieve(State(app): State<App>, Id(id): Id<String>, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(to_public(&app.services.models.describe(&id).ok_or_else(|| Error::not_found("model", &id))?)))
}

fn lifecycle(model: &Listed) -> &'static str {
    match model.retires_at {
        None => "active",
        Some(_) if model.is_retired => "retired",
        Some(_) => "deprecated",
    }
}

/// The API writes the epoch for a release date that is not known.
fn to_public(model: &Listed) -> Value {
    json!({
        "type": "model",
        "id": model.name,
        "display_name": model.name,
        "created_at": Timestamp::default(),
        "lifecycle": lifecycle(model),
        "retires_at": model.retires_at,
        "max_input_tokens": model.window_tokens,
        "max_tokens": model.max_output_tokens,
    })
}
