//! Environments: what a session's sandbox may reach.

use axum::extract::State;
use reinsman_egress::{allows_url, check_host_pattern};
use reinsman_protocol::{
    EnvironmentConfig, EnvironmentId, McpServer, Metadata, Networking, Packages, SelfHosted,
};
use reinsman_store::{Kind, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Commit, Error, Field, Fields, Id, Reply, Result, Route, retrying},
    openapi::shapes,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("environments.create", "/v1/environments", create)
            .takes::<shapes::EnvironmentParams>()
            .gives::<shapes::Environment>(),
        Route::get("environments.list", "/v1/environments", documents::list::<Environment>)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Environment>>(),
        Route::get(
            "environments.retrieve",
            "/v1/environments/{environment_id}",
            documents::retrieve::<Environment>,
        )
        .gives::<shapes::Environment>(),
        Route::post("environments.update", "/v1/environments/{environment_id}", update)
            .takes::<shapes::EnvironmentChange>()
            .gives::<shapes::Environment>(),
        Route::delete("environments.delete", "/v1/environments/{environment_id}", delete)
            .gives::<shapes::DeletedEnvironment>(),
        Route::post(
            "environments.archive",
            "/v1/environments/{environment_id}/archive",
            documents::archive::<Environment>,
        )
        .gives::<shapes::Environment>(),
    ]
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Environment {
    name: String,
    pub(crate) description: Option<String>,
    metadata: Metadata,
    /// The default one if it is self-hosted.
    config: EnvironmentConfig,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) self_hosted: Option<SelfHosted>,
}

impl Document for Environment {
    const KIND: Kind = "environment";
    const NOT_FOUND: Option<&'static str> = Some("environment_not_found");
    const ARCHIVED: Option<&'static str> = Some("environment_archived");

    fn to_public(&self) -> Value {
        let mut shown = json!(self);
        shown["scope"] = json!("organization");
        shown["config"]["type"] = json!("cloud");
        shown["config"]["packages"]["type"] = json!("packages");
        if let Some(config) = shown.as_object_mut().and_then(|fields| fields.shift_remove("self_hosted")) {
            shown["config"] = config;
            shown["config"]["type"] = json!("self_hosted");
        }
        shown
    }
}

async fn create(commit: Commit, body: Field) -> Reply {
    let environment = body.object(|fields| {
        Environment { name: name(fields.take("name"))?, ..Environment::default() }.amended(fields)
    })?;
    let stored = Stored::new(EnvironmentId::random(), environment);
    let shown = stored.to_public();
    commit.reply(vec![Write::Insert(stored.record.keyed(stored.document.name))], shown).await
}

async fn delete(app: State<App>, id: Id<String>, commit: Commit) -> Reply {
    crate::work::check_none_waits(&app, &id.0).await?;
    documents::delete::<Environment>(app, id, commit).await
}

async fn update(State(app): State<App>, Id(id): Id<String>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<Environment>::find_live(&app, &id).await?;
        let amended = body.clone().object(|fields| stored.document.clone().amended(fields))?;
        if amended.self_hosted.is_some() != stored.document.self_hosted.is_some() {
            let refusal = Error::invalid("config.type", "cannot be changed; make another environment");
            return Err(refusal.coded(Some("invalid_config_type_change")));
        }
        if amended == stored.document {
            return commit.reply(Vec::new(), stored.to_public()).await;
        }
        let stored = stored.with(amended);
        let shown = stored.to_public();
        commit.reply(vec![Write::Replace(stored.record.keyed(stored.document.name))], shown).await
    })
    .await
}

impl Environment {
    fn amended(mut self, fields: &mut Fields) -> Result<Self> {
        self.name = fields.take("name").optional(name)?.unwrap_or(self.name);
        fields.take("description").update(&mut self.description, |it| it.optional(|it| it.text(0..=2048)))?;
        fields.take("metadata").patch_with(&mut self.metadata, |value| !value.is_empty())?;
        fields.take("scope").optional(|scope| scope.one_of(&["organization"]))?;
        fields.take("config").optional(|it| it.object(|fields| self.configure(fields)))?;
        Ok(self)
    }

    fn configure(&mut self, fields: &mut Fields) -> Result<()> {
        if fields.kind(&["cloud", "self_hosted"])? == "cloud" {
            self.self_hosted = None;
            return config(fields, &mut self.config);
        }
        let relayed = &mut self.self_hosted.get_or_insert_default().relayed_mcp_servers;
        fields.take("relayed_mcp_servers").update(relayed, |it| it.list(0..=100, Field::http_url))
    }

    /// Refuses an MCP server that no session in this environment could reach.
    pub(crate) fn check_reach(&self, servers: &[McpServer]) -> Result<()> {
        for server in servers {
            let McpServer::Url { name, url } = server else { continue };
            if !allows_url(&self.config.networking, std::slice::from_ref(url), url) {
                let problem = format_args!(
                    "the environment blocks the host of `{name}`; add it to `allowed_hosts` or set `allow_mcp_servers`"
                );
                return Err(Error::invalid("agent.mcp_servers", problem).coded(Some("mcp_egress_blocked")));
            }
        }
        Ok(())
    }
}

fn name(field: Field) -> Result<String> {
    field.text(1..=256)
}

fn config(fields: &mut Fields, config: &mut EnvironmentConfig) -> Result<()> {
    let before = config.networking.clone();
    if let Some(new) = fields.take("networking").optional(|it| it.object(|it| networking(it, before)))? {
        config.networking = new;
    }
    fields.take("packages").optional(|it| it.object(|it| packages(it, &mut config.packages)))?;
    let is_cut_off = matches!(config.networking, Networking::Limited { allow_package_managers: false, .. });
    if is_cut_off && config.packages != Packages::default() {
        let problem = "under `limited` networking, they need `networking.allow_package_managers` to be true";
        return Err(fields.invalid("packages", problem));
    }
    Ok(())
}

/// What a `limited` policy leaves out stays as it was `before`.
fn networking(fields: &mut Fields, before: Networking) -> Result<Networking> {
    if fields.kind(&["unrestricted", "limited"])? == "unrestricted" {
        return Ok(Networking::Unrestricted);
    }
    let (hosts, mcp, managers) = match before {
        Networking::Unrestricted => Default::default(),
        Networking::Limited { allowed_hosts, allow_mcp_servers, allow_package_managers } => {
            (allowed_hosts, allow_mcp_servers, allow_package_managers)
        }
    };
    let pattern = |field: Field| {
        let problem = "must be a host name, `*.` and a name, or an IP address, with no scheme, port or path";
        field.checked(|text: &String| check_host_pattern(text).is_ok(), problem)
    };
    Ok(Networking::Limited {
        allowed_hosts: fields
            .take("allowed_hosts")
            .optional(|it| it.list(0..=1000, pattern))?
            .unwrap_or(hosts),
        allow_mcp_servers: fields.take("allow_mcp_servers").optional(Field::parse)?.unwrap_or(mcp),
        allow_package_managers: fields
            .take("allow_package_managers")
            .optional(Field::parse)?
            .unwrap_or(managers),
    })
}

/// A list that is left out stays as it was.
fn packages(fields: &mut Fields, packages: &mut Packages) -> Result<()> {
    fields.take("type").optional(|kind| kind.one_of(&["packages"]))?;
    let Packages { apt, cargo, gem, go, npm, pip } = packages;
    for (manager, names) in
        [("apt", apt), ("cargo", cargo), ("gem", gem), ("go", go), ("npm", npm), ("pip", pip)]
    {
        let problem =
            format!("must name one {manager} package, with or without a version, in at most 512 bytes");
        let name = |field: Field| field.checked(|name: &String| is_package(manager, name), &problem);
        fields
            .take(manager)
            .update(names, |it| Ok(it.optional(|it| it.list(0..=200, name))?.unwrap_or_default()))?;
    }
    Ok(())
}

/// No installer could take it for an option or a local path.
fn is_package(manager: &str, name: &str) -> bool {
    let is_allowed = |c: char| match manager {
        "apt" => c.is_ascii_alphanumeric() || "+-.:=/~".contains(c),
        "go" => c.is_ascii_graphic(),
        _ => c.is_ascii_graphic() || c == ' ',
    };
    name.len() <= 512
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || (c, manager) == ('@', "npm"))
        && name.chars().all(is_allowed)
        // To apt this means "remove".
        && !name.ends_with('-')
}
