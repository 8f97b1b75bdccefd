//! What providers are sent.

use reinsman_model::Models;
use reinsman_protocol::{Block, Body, Call, CallResult, Effort, Part, Prompt, Source, ToolOutput};
use serde_json::{Value, json};

use crate::{
    mock::{KEY, Mock, ask, prompt, reply_to},
    vendors::*,
};

async fn sent(model: &str, prompt: &Prompt) -> Value {
    let mock = Mock::new([whole(model)]).await;
    mock.ask(model, prompt).await.unwrap();
    mock.requests().remove(0).body
}

pub(crate) fn result(id: &str, output: ToolOutput) -> Body {
    Body::Results(vec![CallResult::new(id, "bash", output)])
}

fn step(id: &str) -> [Body; 2] {
    let call = Call::new(id, "bash", Default::default());
    [Body::Assistant(vec![Part::Call(call)]), result(id, ToolOutput::text("out"))]
}

fn image() -> Block {
    Block::Image { source: Source::Base64 { media_type: "image/png".into(), data: "AAAA".into() } }
}

#[tokio::test]
async fn each_provider_is_asked_at_its_own_path_with_its_own_header() {
    for (model, dialect, path, header) in [
        (CLAUDE, CLAUDE, "/v1/messages", Some("x-api-key")),
        (CHAT, CHAT, "/chat/completions", Some("authorization")),
        (GPT, GPT, "/responses", Some("authorization")),
        (
            GEMINI,
            GEMINI,
            "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
            Some("x-goog-api-key"),
        ),
        ("bedrock/arn:x/y", BEDROCK, "/model/arn:x%2Fy/converse-stream", Some("authorization")),
        ("litellm/team/model", CHAT, "/v1/chat/completions", None),
    ] {
        let mock = Mock::new([whole(dialect)]).await;
        mock.ask(model, &prompt([])).await.unwrap();
        let request = mock.requests().remove(0);
        let keyed =
            request.headers.iter().find(|(_, value)| value.ends_with(KEY)).map(|(name, _)| name.as_str());
        assert_eq!((request.path.as_str(), keyed), (path, header));
    }
}

#[tokio::test]
async fn a_seal_goes_back_only_to_the_model_that_made_it() {
    for author in ALL {
        let parts = reply_to(author, whole(author)).await.unwrap().parts;
        let prompt = prompt([Body::Assistant(parts), result("c1", ToolOutput::text("a.txt"))]);
        for reader in ALL.into_iter().chain(["claude-opus-5"]) {
            let body = sent(reader, &prompt).await.to_string();
            assert_eq!(body.contains("SEALED"), reader == author, "{author} to {reader}");
            assert!(body.contains("Héllo") && body.contains("a.txt") && body.matches("\"c1\"").count() == 2);
            assert_eq!(body.contains("thoughtSignature"), reader == GEMINI);
            assert_eq!(body.contains("drop_block"), reader == BEDROCK && author == BEDROCK);
        }
    }
}

#[tokio::test]
async fn cache_points_end_this_request_and_the_last() {
    let prompt = prompt([step("a"), step("b")].concat());
    let body = sent(CLAUDE, &prompt).await;
    let point = json!({"type": "ephemeral"});
    let output = json!([{"type": "text", "text": "out"}]);
    let marked =
        |id| json!({"type": "tool_result", "tool_use_id": id, "content": output, "cache_control": point});
    assert_eq!(body["messages"][2]["content"], json!([marked("a")]));
    assert_eq!(body["messages"][4]["content"], json!([marked("b")]));
    assert_eq!(body.to_string().matches("cache_control").count(), 4);
    assert_eq!(sent(BEDROCK, &prompt).await.to_string().matches("cachePoint").count(), 4);
    let input = &sent(GPT, &prompt).await["input"];
    assert_eq!(input[4]["output"][0]["prompt_cache_breakpoint"], json!({"mode": "explicit"}));
}

#[tokio::test]
async fn chat_roles_alternate() {
    let last = async |rest: Vec<Body>| {
        let prompt = prompt(rest);
        let messages = sent(CHAT, &prompt).await["messages"].as_array().unwrap().clone();
        (messages.len(), messages.last().unwrap()["content"].clone())
    };
    let more = Body::User(vec![Block::text("Now.")]);
    assert_eq!(last(vec![more]).await, (2, json!("Run this command: ls\n\nNow.")));
    assert_eq!(last(step("a").into()).await, (4, json!("out")));
    let parts = json!([
        {"type": "text", "text": "Run this command: ls"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]);
    assert_eq!(last(vec![Body::User(vec![image()])]).await, (2, parts));
}

#[tokio::test]
async fn with_no_tools_old_calls_are_told_as_text() {
    let mut prompt = prompt(step("call-1"));
    prompt.tools = [].into();
    for model in ALL {
        let body = sent(model, &prompt).await.to_string();
        assert!(body.contains("[Called bash with {}]") && !body.contains("call-1"), "{body}");
    }
}

#[tokio::test]
async fn an_image_that_a_dialect_cannot_carry_becomes_a_note() {
    let [call, _] = step("a");
    let prompt = prompt([call, result("a", ToolOutput::new(vec![image()], false))]);
    for model in ALL {
        let body = sent(model, &prompt).await.to_string();
        assert_eq!(
            (body.contains("AAAA"), body.contains("is left out")),
            (model != CHAT, model == CHAT),
            "{model}"
        );
    }
}

#[tokio::test]
async fn one_effort_maps_to_the_nearest_that_each_model_has() {
    let mut prompt = prompt([]);
    prompt.effort = Some(Effort::Xhigh);
    for (model, pointer, expected) in [
        (CLAUDE, "/thinking/budget_tokens", json!(32_768)),
        ("claude-opus-4-6", "/output_config/effort", json!("high")),
        ("claude-opus-5", "/output_config/effort", json!("xhigh")),
        (CHAT, "/reasoning_effort", json!("high")),
        (GPT, "/reasoning/effort", json!("xhigh")),
        (GEMINI, "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        (BEDROCK, "/additionalModelRequestFields/output_config/effort", json!("xhigh")),
    ] {
        assert_eq!(sent(model, &prompt).await.pointer(pointer), Some(&expected), "{model}");
    }
}

#[tokio::test]
async fn bedrock_is_signed_with_what_the_aws_cli_exports() {
    let (mock, directory) = (Mock::new([whole(BEDROCK)]).await, tempfile::tempdir().unwrap());
    let keys = json!({"AccessKeyId": "AKID", "SecretAccessKey": "secret", "SessionToken": "token"});
    let mut settings = mock.settings();
    settings.env.remove("AWS_BEARER_TOKEN_BEDROCK");
    settings.data_dir = directory.path().into();
    let models = Models::new(settings);
    assert!(ask(&models, BEDROCK, &prompt([])).await.unwrap_err().message.contains("AWS_ACCESS_KEY_ID"));

    crate::local::install(directory.path(), "aws", &format!("echo '{keys}'"));
    ask(&models, BEDROCK, &prompt([])).await.unwrap();
    let headers = mock.requests().remove(0).headers;
    let scope =
        format!("AWS4-HMAC-SHA256 Credential=AKID/{}/eu-west-1/bedrock/", &headers["x-amz-date"][..8]);
    assert!(headers["authorization"].starts_with(&scope) && headers["x-amz-security-token"] == "token");
}
