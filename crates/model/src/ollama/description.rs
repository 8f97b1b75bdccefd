//! What Ollama says of its models, and the window that follows from it.

use std::time::Duration;

use reinsman_protocol::Lenient;
use serde_json::{Value, json};

use crate::{
    Result, Settings,
    endpoint::Endpoint,
    http::Http,
    local::engine::USUAL_WINDOW,
    name::Provider,
    query::{self, Unanswered},
};

pub(crate) struct Description {
    /// `None` from a release too old to say.
    capabilities: Option<Vec<Value>>,
    /// The window to ask for.
    pub(crate) window: u64,
    /// What chose that window, such as "set by --context-tokens".
    pub(crate) window_reason: &'static str,
    /// It runs in Ollama's cloud, where the window is the model's whole one and cannot be set.
    pub(super) is_hosted: bool,
}

impl Description {
    /// `None` if the server is up and does not describe the model: it lacks it, or only imitates Ollama.
    pub(crate) async fn of(id: &str, http: &Http, patience: Duration) -> Result<Option<Self>> {
        let endpoint = Endpoint::of(Provider::Ollama, &http.settings).await?;
        let shown = match query::ask(http, &endpoint, &["api", "show"], Some(&json!({"model": id})), patience)
            .await
        {
            Ok(shown) if shown["model_info"].is_object() || shown["capabilities"].is_array() => shown,
            Ok(_) | Err(Unanswered::Refused(_)) => return Ok(None),
            Err(Unanswered::Unavailable(error)) => return Err(error),
        };
        let info = &shown["model_info"];
        let trained = info[format!("{}.context_length", info["general.architecture"].text())].as_u64();
        let is_hosted = shown["remote_host"].is_string()
            || id.ends_with(":cloud")
            || id.ends_with("-cloud")
            || endpoint.base.domain() == Some("ollama.com");
        let in_modelfile = shown["parameters"].text().lines().find_map(|line| line.strip_prefix("num_ctx "));
        let wanted = match chosen_window(&http.settings, in_modelfile) {
            _ if is_hosted && trained.is_some() => (u64::MAX, ""),
            Some(chosen) => chosen,
            // Asking for less would load the model again, for its other clients too.
            None => match loaded_window(id, http, &endpoint, patience).await {
                Some(loaded) if loaded > USUAL_WINDOW => (loaded, "with which it is loaded"),
                _ => (USUAL_WINDOW, "which --context-tokens changes"),
            },
        };
        let (window, window_reason) = match trained {
            Some(trained) if (1..=wanted.0).contains(&trained) => (trained, "all that it was trained for"),
            _ => wanted,
        };
        let capabilities = shown["capabilities"].as_array().cloned();
        Ok(Some(Self { capabilities, window, window_reason, is_hosted }))
    }

    /// Whether it has a capability such as `tools`, if Ollama says.
    pub(crate) fn has(&self, capability: &str) -> Option<bool> {
        Some(self.capabilities.as_ref()?.iter().any(|listed| listed == capability))
    }
}

/// The window that the user has chosen. The order is Ollama's own: the request, the model, the environment.
pub(crate) fn chosen_window(settings: &Settings, in_modelfile: Option<&str>) -> Option<(u64, &'static str)> {
    let tokens = |text: &str| text.trim().parse().ok().filter(|tokens| *tokens > 0);
    [
        (settings.local.context_tokens.map(u64::from), "set by --context-tokens"),
        (in_modelfile.and_then(tokens), "set by its Modelfile"),
        (settings.var("OLLAMA_CONTEXT_LENGTH").and_then(tokens), "set by OLLAMA_CONTEXT_LENGTH"),
    ]
    .into_iter()
    .find_map(|(window, reason)| Some((window?, reason)))
}

/// The window with which the model is in memory, if it is.
pub(super) async fn loaded_window(
    id: &str,
    http: &Http,
    endpoint: &Endpoint,
    patience: Duration,
) -> Option<u64> {
    let running = query::ask(http, endpoint, &["api", "ps"], None, patience).await.ok()?;
    let names = [id, &format!("{id}:latest")];
    let is_ours = |model: &&Value| names.iter().any(|name| model["name"].text().eq_ignore_ascii_case(name));
    running["models"].items().iter().find(is_ours)?["context_length"].as_u64().filter(|tokens| *tokens > 0)
}
