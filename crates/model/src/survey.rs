//! What the environment offers: the model to use when none is named, and the findings of `doctor`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    Result,
    endpoint::{Endpoint, key_variable},
    error::transient,
    http::{self, Http},
    json::Lenient,
    local,
    name::Provider,
};

/// In the order of preference.
const DEFAULTS: [(Provider, &str); 4] = [
    (Provider::Anthropic, "claude-sonnet-5-5"),
    (Provider::OpenAi, "openai/gpt-6.1-sol"),
    (Provider::Gemini, "gemini/gemini-3.8-flash"),
    (Provider::Bedrock, "bedrock/global.anthropic.claude-sonnet-5-5"),
];
const PATIENCE: Duration = Duration::from_secs(2);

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
            && let Ok(listing) = ask(http, Provider::OpenAiChat, &["models"], None).await
            && let Some(id) = listing["data"][0]["id"].as_str()
        {
            let reason = "it is the first model at OPENAI_BASE_URL".into();
            return Choice { name: format!("openai-chat/{id}"), reason };
        }
        if let Some(variable) = key_variable(provider, settings) {
            return Choice { name: name.into(), reason: format!("{variable} is set") };
        }
    }
    match ollama_model(http).await {
        Some(id) => Choice { name: format!("ollama/{id}"), reason: "Ollama is running and has it".into() },
        None => Choice {
            name: local::DEFAULT_MODEL.into(),
            reason: "no provider's key is set, and no running Ollama has a model that calls tools".into(),
        },
    }
}

/// The newest model that can call tools.
async fn ollama_model(http: &Http) -> Option<String> {
    let listing = ask(http, Provider::Ollama, &["api", "tags"], None).await.ok()?;
    for id in listing["models"].items().iter().filter_map(|model| model["name"].as_str()).take(32) {
        let shown = ask(http, Provider::Ollama, &["api", "show"], Some(json!({"model": id}))).await;
        // Older releases do not say what a model can do.
        let abilities = shown.ok().and_then(|shown| shown["capabilities"].as_array().cloned());
        if abilities.map_or(!id.contains("embed"), |abilities| abilities.contains(&json!("tools"))) {
            return Some(id.to_owned());
        }
    }
    None
}

async fn ask(http: &Http, provider: Provider, path: &[&str], body: Option<Value>) -> Result<Value> {
    let endpoint = Endpoint::of(provider, &http.settings).await?;
    let url = http::join(&endpoint.base, path.iter().copied());
    let client = http.client(&url).await?;
    let request = match body {
        Some(body) => client.post(url).json(&body),
        None => client.get(url),
    };
    let mut response = http::within(None, request.headers(endpoint.headers).timeout(PATIENCE).send()).await?;
    let body = http::read_body(&mut response, 4 << 20, None).await;
    crate::json::parse(&body).ok_or_else(|| transient("the answer is not JSON"))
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
