//! Environment keys, with which a worker can ask one environment for work and do nothing else.

use axum::{Json, extract::State};
use reinsman_protocol::EnvironmentKeyId;
use reinsman_store::{Kind, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{One, access::mint, check_self_hosted};
use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Commit, Field, Id, Paging, Query, Reply},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) environment_id: String,
    name: Option<String>,
    pub(super) hash: [u8; 32],
}

impl Document for Key {
    const KIND: Kind = "environment_key";

    fn to_public(&self) -> Value {
        json!({ "environment_id": self.environment_id, "name": self.name })
    }
}

/// The key itself is left out of the reply that is stored for a repeat of the request.
pub(super) async fn create(
    State(app): State<App>,
    Id(environment): Id<String>,
    commit: Commit,
    body: Field,
) -> Reply {
    let name = body.object(|fields| fields.take("name").optional(|it| it.text(0..=256)))?;
    check_self_hosted(&app, &environment).await?;
    let id = EnvironmentKeyId::random().to_string();
    let (key, hash) = mint(&id)?;
    let stored = Stored::new(id, Key { environment_id: environment.clone(), name, hash });
    let shown = stored.to_public();
    let Json(mut shown) = commit.reply(vec![Write::Insert(stored.record.under(environment))], shown).await?;
    shown["key"] = json!(key);
    Ok(Json(shown))
}

pub(super) async fn list(State(app): State<App>, Id(environment): Id<String>, mut query: Query) -> Reply {
    let page = Paging::USUAL.read(&mut query)?;
    query.finish()?;
    check_self_hosted(&app, &environment).await?;
    let wanted = RecordQuery { kind: Key::KIND, parent: Some(environment), page, ..RecordQuery::default() };
    documents::page_of(&app, wanted, &documents::show::<Key>).await
}

pub(super) async fn revoke(State(app): State<App>, Id((environment, id)): One, commit: Commit) -> Reply {
    Stored::<Key>::find_under(&app, &environment, &id).await?;
    documents::delete::<Key>(State(app), Id(id), commit).await
}
