//! The models that this server knows and has a key for.

use reinsman_model::Listed;
use reinsman_protocol::Timestamp;
use reinsman_request::{Number, requests, words};

use crate::{
    App,
    http::{Error, Id, ListEnds, Query, Result, Table, USUAL_LIMIT, replies, typed_replies},
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut models = table.section("models", "/v1/models");
    models.get("list", "", list);
    models.get("retrieve", "/{*model_id}", retrieve);
}

requests! {
    struct ModelQuery {
        after_id: Option<String>,
        before_id: Option<String>,
        limit: Option<Number<1, 1000>>,
        lifecycle: Option<Vec<Lifecycle>>,
    }
}

words! {
    enum Lifecycle { Active, Deprecated, Retired }
}

typed_replies! {
    "model" => struct Model {
        id: String,
        display_name: String,
        /// The epoch, for a release date that is not known.
        created_at: Timestamp,
        lifecycle: Lifecycle,
        retires_at: Option<Timestamp>,
        max_input_tokens: u64,
        max_tokens: Option<u64>,
    }
}

replies! {
    struct ModelPage { data: Vec<Model>, #[serde(flatten)] ends: ListEnds }
}

async fn list(app: App, Query(query): Query<ModelQuery>) -> Result<ModelPage> {
    let limit = query.limit.map_or(USUAL_LIMIT, |limit| limit.0);
    let mut models = app.services.models.list();
    models.retain(|model| match &query.lifecycle {
        None => !model.is_retired,
        Some(wanted) => wanted.contains(&lifecycle(model)),
    });
    let index = |name, id: String| {
        let index = models.iter().position(|model| model.name == id);
        index.ok_or_else(|| Error::invalid(name, "not a model of this list"))
    };
    let (page, has_more) = match (query.after_id, query.before_id) {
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
    let name = |model: &Listed| model.name.clone();
    let ends = ListEnds { has_more, first_id: page.first().map(name), last_id: page.last().map(name) };
    Ok(ModelPage { data: page.iter().map(to_public).collect(), ends })
}

async fn retrieve(app: App, Id(id): Id) -> Result<Model> {
    Ok(to_public(&app.services.models.describe(&id).ok_or_else(|| Error::not_found("model", &id))?))
}

fn lifecycle(model: &Listed) -> Lifecycle {
    match model.retires_at {
        None => Lifecycle::Active,
        Some(_) if model.is_retired => Lifecycle::Retired,
        Some(_) => Lifecycle::Deprecated,
    }
}

fn to_public(model: &Listed) -> Model {
    Model {
        id: model.name.clone(),
        display_name: model.name.clone(),
        created_at: Timestamp::default(),
        lifecycle: lifecycle(model),
        retires_at: model.retires_at,
        max_input_tokens: model.window_tokens,
        max_tokens: model.max_output_tokens,
    }
}
