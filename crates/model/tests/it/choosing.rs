//! Names, aliases, prices and the default.

use reinsman_model::{Alias, Models, Price, Settings};
use reinsman_protocol::Cost;
use serde_json::json;

use crate::{
    mock::{Answer, Mock, ask, prompt},
    vendors::*,
};

#[test]
fn a_model_string_is_checked_without_a_key() {
    let models = Models::new(Settings::default());
    for name in ["claude-x", "openai/a", "ollama/a:4b", "local/a/b:Q8_0", "local//a.gguf", "local/a/b/c.gguf"]
    {
        models.check(name).unwrap();
    }
    for name in ["", "gpt-5", "acme/a", "openai/", "openai/a\nb", "local/a", "local/a/../b"] {
        assert!(models.check(name).is_err(), "{name}");
    }
    assert!(["a", "=claude-x", "a*b=claude-x", "a=b"].iter().all(|text| text.parse::<Alias>().is_err()));
    assert!(["a", "a=1", "a=1,-1", "a=NaN,1"].iter().all(|text| text.parse::<Price>().is_err()));
}

#[test]
fn facts_come_from_the_catalog_or_are_cautious() {
    let models = Models::new(Settings::default());
    for (name, window_tokens, priced, companion) in [
        ("claude-opus-5-6", 1_000_000, true, "claude-haiku-5-5"),
        ("claude-sonnet-5-6", 1_000_000, true, "claude-haiku-5-5"),
        ("claude-opus-5", 1_000_000, true, "claude-haiku-5-5"),
        ("claude-haiku-4-5", 200_000, true, "claude-haiku-4-5"),
        (GATEWAY, 1_000_000, true, GATEWAY),
        ("openai-chat/unheard-of", 128_000, false, "openai-chat/unheard-of"),
        ("ollama/a", 32_768, true, "ollama/a"),
    ] {
        let facts = models.facts(name);
        assert_eq!(
            (facts.window_tokens, facts.priced, &*facts.companion),
            (window_tokens, priced, companion)
        );
    }
    assert!([GPT, GEMINI, BEDROCK].iter().all(|name| models.facts(&models.facts(name).companion).priced));
}

#[tokio::test]
async fn a_retired_model_keeps_its_price_and_is_named_as_retired() {
    let mock = Mock::new([Answer::json(404, &json!({"error": {"type": "not_found_error"}}))]).await;
    let error = mock.ask("claude-sonnet-4-5", &prompt([])).await.unwrap_err();
    assert!(error.message.ends_with("(this model was retired on 2026-11-30: choose another)"), "{error}");
    let models = Models::new(mock.settings());
    assert!(models.facts("claude-sonnet-4-5").priced);
    assert!(models.describe("claude-sonnet-4-5").unwrap().is_retired);
}

#[tokio::test]
async fn no_default_or_companion_is_retired() {
    for key in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"] {
        let mut settings = Settings::default();
        settings.env.extend([(key.into(), "key".into()), ("AWS_REGION".into(), "eu-west-1".into())]);
        let models = Models::new(settings);
        let default = models.default_model().await.name;
        for name in [models.facts(&default).companion, default] {
            assert!(!models.describe(&name).unwrap().is_retired, "{name}");
        }
    }
}

#[tokio::test]
async fn an_alias_is_served_and_priced_as_its_target() {
    let mock = Mock::new([whole(CHAT)]).await;
    let mut settings = mock.settings();
    settings.aliases = vec!["claude-*=openai-chat/tiny".parse().unwrap()];
    settings.prices = vec!["openai-chat/*=1,50".parse().unwrap()];
    let reply = ask(&Models::new(settings), "anthropic/claude-opus-5", &prompt([])).await.unwrap();
    assert_eq!((&mock.requests()[0].body["model"], reply.cost), (&json!("tiny"), Cost::from_dollars(0.002)));
}

#[tokio::test]
async fn a_base_url_that_leads_to_ourselves_is_refused() {
    let mock = Mock::new([whole(CLAUDE)]).await;
    let port = mock.url.rsplit(':').next().unwrap();
    for own in ["127.0.0.1", "0.0.0.0"] {
        for host in ["127.0.0.1", "LOCALHOST", "127.1", "0.0.0.0", "[::ffff:127.0.0.1]"] {
            let mut settings = mock.settings();
            settings.own_address = Some(format!("{own}:{port}").parse().unwrap());
            settings.env.insert("ANTHROPIC_BASE_URL".into(), format!("http://{host}:{port}/"));
            let error = Models::new(settings).get(CLAUDE).await.err().unwrap();
            assert!(error.message.starts_with("ANTHROPIC_BASE_URL points at this server"), "{error}");
        }
    }
}

#[tokio::test]
async fn https_goes_through_the_proxy() {
    let proxy = Mock::new([Answer::json(403, &json!({}))]).await;
    let mut settings = proxy.settings();
    settings.env.insert("HTTPS_PROXY".into(), proxy.url.clone());
    settings.env.insert("ANTHROPIC_BASE_URL".into(), "https://model.invalid".into());
    ask(&Models::new(settings), CLAUDE, &prompt([])).await.unwrap_err();
    assert_eq!(proxy.requests()[0].path, "model.invalid:443");
}

#[tokio::test]
async fn the_default_is_a_key_then_ollama_then_a_local_model() {
    let answers = [
        json!({"models": [{"name": "embedder"}, {"name": "caller"}]}),
        json!({"capabilities": ["embedding"]}),
        json!({"models": []}),
        json!({"capabilities": ["completion", "tools"]}),
        json!({"models": []}),
    ];
    let mock = Mock::new(answers.map(|body| Answer::json(200, &body))).await;
    let mut settings = mock.settings();
    assert_eq!(Models::new(settings.clone()).default_model().await.reason, "ANTHROPIC_API_KEY is set");

    settings.env = [("OLLAMA_HOST".into(), mock.url.replace("http://", ""))].into();
    let models = Models::new(settings);
    assert_eq!(models.default_model().await.name, "ollama/caller");
    assert!(models.default_model().await.name.starts_with("local/"));
    let faults: Vec<_> = models.diagnose().await.into_iter().filter(|finding| !finding.ok).collect();
    assert!(faults.len() == 1 && faults[0].remedy.as_ref().unwrap().contains("llama.cpp"));
    assert!(models.get(CLAUDE).await.err().unwrap().message.contains("set ANTHROPIC_API_KEY"));
}
