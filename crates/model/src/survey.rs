//! What the environment offers: the model to use when none is named, and the findings of `doctor`.

use reinsman_protocol::Lenient;
use serde_json::Value;

use crate::{
    Result,
    endpoint::{Endpoint, key_variable},
    http::Http,
    local,
    name::Provider,
    ollama::Description,
    query::{self, BRIEFLY},
};

/// In the order of preference.
const DEFAULTS: [(Provider, &str); 4] = [
    (Provider::Anthropic, "claude-sonnet-5-5"),
    (Provider::OpenAi, "openai/gpt-6.1-sol"),
    (Provider::Gemini, "gemini/gemini-3.8-flash"),
    (Provider::Bedrock, "bedrock/global.anthropic.claude-sonnet-5-5"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub name: String,
    /// Why this one, such as "ANTHROPIC_API_KEY is set".
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

pub(crate) async fn default_model(http: &Http) -> Choice {
    let settings = &http.settings;
    for (provider, name) in DEFAULTS {
        // Another server that speaks OpenAI's dialect has models of its own.
        if provider == Provider::OpenAi
            && settings.var("OPENAI_BASE_URL").is_some_and(|url| !url.contains(".openai.com"))
            && let Ok(listing) = ask(http, Provider::OpenAiChat, &["models"]).await
            && let Some(id) = listing["data"][0]["id"].as_str()
        {
            let reason = "it is the first model at OPENAI_BASE_URL".into();
            return Choice { name: format!("openai-chat/{id}"), reason };
        }
        if let Some(variable) = key_variable(provider, settings) {
            return Choice { name: name.into(), reason: format!("{variable} is set") };
        }
    }
    match first_that_calls_tools(&ollama_models(http).await.unwrap_or_default(), http).await {
        Some((id, window)) => {
            Choice { name: format!("ollama/{id}"), reason: format!("Ollama is running and has it, {window}") }
        }
        None => Choice {
            name: local::DEFAULT_MODEL.into(),
            reason: "no provider's key is set, and no running Ollama has a model that calls tools".into(),
        },
    }
}

/// The newest first.
async fn ollama_models(http: &Http) -> Result<Vec<String>> {
    let listing = ask(http, Provider::Ollama, &["api", "tags"]).await?;
    let names = listing["models"].items().iter().filter_map(|model| model["name"].as_str());
    Ok(names.take(32).map(str::to_owned).collect())
}

/// One of Ollama's models, and its window in words.
async fn first_that_calls_tools(models: &[String], http: &Http) -> Option<(String, String)> {
    for id in models {
        let description = Description::of(id, http, BRIEFLY).await.ok().flatten();
        // Older releases do not say what a model can do.
        if description.as_ref().and_then(|it| it.has("tools")).unwrap_or(!id.contains("embed")) {
            let window = match description {
                Some(it) => format!("with a window of {} tokens, {}", it.window, it.window_reason),
                None => "with a window that it does not tell".into(),
            };
            return Some((id.clone(), window));
        }
    }
    None
}

async fn ask(http: &Http, provider: Provider, path: &[&str]) -> Result<Value> {
    Ok(query::ask(http, &Endpoint::of(provider, &http.settings).await?, path, None, BRIEFLY).await?)
}

pub(crate) async fn diagnose(http: &Http) -> Vec<Finding> {
    let settings = &http.settings;
    let finding = |name: &str, outcome: Result<String, (String, &str)>| match outcome {
        Ok(detail) => Finding { name: name.into(), ok: true, detail, remedy: None },
        Err((detail, remedy)) => {
            Finding { name: name.into(), ok: false, detail, remedy: Some(remedy.into()) }
        }
    };
    let choice = default_model(http).await;
    let mut findings =
        vec![finding("default model", Ok(format!("{}, because {}", choice.name, choice.reason)))];
    for provider in Provider::ALL.into_iter().filter(|provider| *provider != Provider::OpenAiChat) {
        let Some(variable) = key_variable(provider, settings) else { continue };
        let outcome = match Endpoint::of(provider, settings).await {
            Ok(Endpoint { base, .. }) => {
                Ok(format!("{variable} is set, for {}", base.origin().ascii_serialization()))
            }
            Err(error) => Err((error.message, "correct that variable, or unset it")),
        };
        findings.push(finding(provider.prefix(), outcome));
    }
    if let Ok(models) = ollama_models(http).await {
        let detail = match first_that_calls_tools(&models, http).await {
            Some((id, window)) => format!("running, and {id} calls tools, {window}"),
            None => "running, and none of its models calls tools".into(),
        };
        findings.push(finding("Ollama", Ok(detail)));
    }
    let server = match settings.program(local::SERVER) {
        Some(path) => Ok(path.display().to_string()),
        None if choice.name == local::DEFAULT_MODEL => {
            Err(("not installed, and the default model needs it".into(), local::INSTALL))
        }
        None => Ok("not installed; only local/… models need it".into()),
    };
    findings.push(finding(local::SERVER, server));
    findings
}
