//! Environment keys, with which a worker can ask one environment for work and do nothing else.

use reinsman_protocol::EnvironmentKeyId;
use reinsman_request::{Text, Unread, requests};
use reinsman_store::{Document, Kind, RecordQuery, Write};
use serde::{Deserialize, Serialize};

use super::{access::new_credential, check_self_hosted};
use crate::{
    App,
    documents::{self, ApiResource, Deleted, Shown, Stored},
    http::{Commit, Id, Listing, PageQuery, Query, Result, replies},
    values::optional_text,
};

requests! {
    pub(super) struct EnvironmentKeyParams { name: Option<Text<0, 256>> }
}

replies! {
    pub(super) struct EnvironmentKeyFields { environment_id: String, name: Option<String> }

    pub(super) struct NewEnvironmentKey {
        #[serde(flatten)]
        shown: Shown<EnvironmentKey>,
        /// Left out when the request is a repeat.
        #[schemars(with = "Option<String>")]
        key: String,
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct EnvironmentKey {
    pub(super) environment_id: String,
    name: Option<String>,
    pub(super) hash: [u8; 32],
}

impl Document for EnvironmentKey {
    const KIND: Kind = "environment_key";
}

impl ApiResource for EnvironmentKey {
    type Fields = EnvironmentKeyFields;

    fn fields(&self) -> EnvironmentKeyFields {
        EnvironmentKeyFields { environment_id: self.environment_id.clone(), name: self.name.clone() }
    }
}

/// The key itself is left out of the reply that is stored for a repeat of the request.
pub(super) async fn create(
    app: App,
    Id(environment): Id,
    commit: Commit,
    body: Unread<EnvironmentKeyParams>,
) -> Result<NewEnvironmentKey> {
    let name = optional_text(body.read()?.name);
    check_self_hosted(&app, &environment).await?;
    let id = EnvironmentKeyId::random().to_string();
    let (key, hash) = new_credential(&id)?;
    let stored = Stored::new(id, EnvironmentKey { environment_id: environment.clone(), name, hash });
    let shown = stored.shown();
    let shown = commit.reply(vec![Write::Insert(stored.record.under(environment))], shown).await?;
    Ok(NewEnvironmentKey { shown, key })
}

pub(super) async fn list(
    app: App,
    Id(environment): Id,
    Query(query): Query<PageQuery<100>>,
) -> Result<Listing<Shown<EnvironmentKey>>> {
    let page = query.newest_first()?;
    check_self_hosted(&app, &environment).await?;
    documents::shown_page(&app, RecordQuery::of(EnvironmentKey::KIND).under(environment).page(page)).await
}

pub(super) async fn revoke(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    commit: Commit,
) -> Result<Deleted<EnvironmentKey>> {
    Stored::<EnvironmentKey>::find_under(&app, &environment, &id).await?;
    documents::delete(app, Id(id), commit).await
}
