//! Environments: what a session's sandbox may reach.

mod config;

use reinsman_egress::allows_url;
use reinsman_protocol::{EnvironmentId, McpServer, Metadata};
use reinsman_request::{Invalid, MetadataPatch, Omittable, Text, Unread, requests, words};
use reinsman_resources::environments::Environment;
use reinsman_store::Write;

use self::config::{ConfigParams, EnvironmentConfig};
use crate::{
    App,
    documents::{self, ApiResource, Deleted, Shown, Stored},
    http::{Commit, Error, Id, Result, Table, replies},
    values::optional_text,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut environments = table.section("environments", "/v1/environments");
    environments.post("create", "", create);
    environments.get("list", "", documents::list::<Environment>);
    environments.get("retrieve", "/{environment_id}", documents::retrieve::<Environment>);
    environments.post("update", "/{environment_id}", update);
    environments.delete("delete", "/{environment_id}", delete);
    environments.post("archive", "/{environment_id}/archive", documents::archive::<Environment>);
}

requests! {
    struct EnvironmentParams { name: Text<1, 256>, rest: EnvironmentSettings }

    struct EnvironmentChange { name: Option<Text<1, 256>>, rest: EnvironmentSettings }

    struct EnvironmentSettings {
        description: Omittable<Option<Text<0, 2048>>>,
        metadata: MetadataPatch,
        _scope: Option<EnvironmentScope>,
        config: Option<ConfigParams>,
    }
}

words! {
    enum EnvironmentScope { Organization }
}

replies! {
    pub(crate) struct EnvironmentFields {
        name: String,
        description: Option<String>,
        metadata: Metadata,
        config: EnvironmentConfig,
        scope: EnvironmentScope,
    }
}

impl ApiResource for Environment {
    type Fields = EnvironmentFields;

    const NOT_FOUND: Option<&'static str> = Some("environment_not_found");
    const ARCHIVED: Option<&'static str> = Some("environment_archived");

    fn fields(&self) -> EnvironmentFields {
        let Self { name, description, metadata, .. } = self.clone();
        EnvironmentFields {
            name,
            description,
            metadata,
            config: self.into(),
            scope: EnvironmentScope::Organization,
        }
    }
}

async fn create(commit: Commit, body: Unread<EnvironmentParams>) -> Result<Shown<Environment>> {
    let EnvironmentParams { name, rest } = body.read()?;
    let environment = rest.applied_to(Environment { name: name.0, ..Environment::default() })?;
    let stored = Stored::new(EnvironmentId::random(), environment);
    let shown = stored.shown();
    commit.reply(vec![Write::Insert(stored.record.keyed(stored.document.name))], shown).await
}

async fn delete(app: App, id: Id, commit: Commit) -> Result<Deleted<Environment>> {
    crate::work::check_none_waits(&app, &id.0).await?;
    documents::delete(app, id, commit).await
}

async fn update(
    app: App,
    Id(id): Id,
    commit: Commit,
    body: Unread<EnvironmentChange>,
) -> Result<Shown<Environment>> {
    let stored = Stored::<Environment>::find_live(&app, &id).await?;
    let EnvironmentChange { name, rest } = body.read()?;
    let mut amended = rest.applied_to(stored.document.clone())?;
    amended.name = optional_text(name).unwrap_or(amended.name);
    if amended.self_hosted.is_some() != stored.document.self_hosted.is_some() {
        let refusal = Error::invalid("config.type", "cannot be changed; make another environment");
        return Err(refusal.coded(Some("invalid_config_type_change")));
    }
    if amended == stored.document {
        return commit.reply(Vec::new(), stored.shown()).await;
    }
    let stored = stored.with(amended);
    let shown = stored.shown();
    commit.reply(vec![Write::Replace(stored.record.keyed(stored.document.name))], shown).await
}

impl EnvironmentSettings {
    fn applied_to(self, mut environment: Environment) -> Result<Environment, Invalid> {
        self.description.update(&mut environment.description, optional_text);
        self.metadata.apply_keeping(&mut environment.metadata, |value| !value.is_empty())?;
        if let Some(config) = self.config {
            config.apply(&mut environment).map_err(|invalid| invalid.within("config"))?;
        }
        Ok(environment)
    }
}

/// Refuses an MCP server that no session in the environment could reach.
pub(crate) fn check_reach(environment: &Environment, servers: &[McpServer]) -> Result<()> {
    for server in servers {
        let McpServer::Url { name, url } = server else { continue };
        if !allows_url(&environment.config.networking, std::slice::from_ref(url), url) {
            let problem = format_args!(
                "the environment blocks the host of `{name}`; add it to `allowed_hosts` or set `allow_mcp_servers`"
            );
            return Err(Error::invalid("agent.mcp_servers", problem).coded(Some("mcp_egress_blocked")));
        }
    }
    Ok(())
}
