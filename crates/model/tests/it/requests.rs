//! What providers are sent.

use std::sync::Arc;

use reinsman_model::Models;
use reinsman_protocol::{
    Block, Body, Call, CallResult, Effort, Message, Notice, Prompt, ReplyPart, Source, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};

use crate::{
    mock::{KEY, Mock, ask, prompt, reply_to},
    vendors::*,
};

pub(crate) async fn sent(model: &str, prompt: &Prompt) -> Value {
    let mock = Mock::new([whole(model)]).await;
    mock.ask(model, prompt).await.unwrap();
    mock.requests().remove(0).body
}

pub(crate) fn result(id: &str, output: ToolOutput) -> Body {
    Body::Results(vec![CallResult::new(id, "bash", output)])
}

pub(crate) fn step(id: &str) -> [Body; 2] {
    let call = Call::new(id, "bash", Default::default());
    [Body::Assistant(vec![ReplyPart::Call(call)]), result(id, ToolOutput::text("out"))]
}

pub(crate) fn notice(text: &str, notice: Notice) -> Arc<Message> {
    Message::with(Body::User(vec![Block::text(text)]), Some(notice), None)
}

pub(crate) fn image() -> Block {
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
    for part in [&input[0]["content"][0], &input[5]["output"][0]] {
        assert_eq!(part["prompt_cache_breakpoint"], json!({"mode": "explicit"}));
    }
    let messages = &sent(GATEWAY, &prompt).await["messages"];
    let marked = (0..6).filter(|index| messages[index]["content"][0]["cache_control"] == point);
    assert_eq!(Vec::from_iter(marked), [0, 3, 5]);
    assert_eq!(sent("openai/gpt-5.5", &prompt).await["prompt_cache_key"], prompt.thread.unwrap().to_string());
}

#[tokio::test]
async fn a_one_off_request_pays_for_no_cache() {
    let mut prompt = prompt(step("a"));
    prompt.thread = None;
    for model in ALL.into_iter().chain([GATEWAY, PROFILE, "openai/gpt-5.5"]) {
        let body = sent(model, &prompt).await.to_string().replace("prompt_cache_options", "");
        assert!(!body.contains("cache"), "{body}");
    }
}

#[tokio::test]
async fn each_vendor_gets_notices_in_the_form_that_it_advises() {
    let mut prompt = prompt(step("a"));
    prompt.thread = None;
    prompt.messages.extend([notice("Rule.", Notice::Instruction), notice("Date.", Notice::Reminder)]);
    let text = |text: &str| json!({"type": "text", "text": text});
    let joined = json!("out\n\nRule.\n\nDate.");
    for (model, pointer, expected) in [
        (NEW_CLAUDE, "/messages/2/content/1", text("Date.")),
        (NEW_CLAUDE, "/messages/3", json!({"role": "system", "content": [text("Rule.")]})),
        ("claude-sonnet-5", "/messages/2/content/1", text("Rule.")),
        (BEDROCK, "/messages/3", json!({"role": "system", "content": [{"text": "Rule."}]})),
        (GATEWAY, "/messages/4", json!({"role": "user", "content": [text("Rule."), text("Date.")]})),
        (GPT, "/input/4/role", json!("developer")),
        (GPT, "/input/5/role", json!("developer")),
        (CHAT, "/messages/3/content", joined.clone()),
        (GEMINI, "/contents/2/parts/0/functionResponse/response/output", joined.clone()),
        (LLAMA, "/messages/2/content/0/toolResult/content/0/text", joined),
    ] {
        assert_eq!(sent(model, &prompt).await.pointer(pointer), Some(&expected), "{model}");
    }
}

#[tokio::test]
async fn claude_is_given_more_tools_in_a_system_turn() {
    let (mock, mut prompt) = (Mock::new([whole(NEW_CLAUDE)]).await, prompt(step("a")));
    let tool = ToolSpec::new("search", "Finds.", Default::default());
    prompt.messages.push(notice("New tools: search.", Notice::Tools(vec![tool])));
    mock.ask(NEW_CLAUDE, &prompt).await.unwrap();
    let request = mock.last_request();
    let addition = &request.body["messages"][3]["content"][1];
    assert_eq!([&addition["type"], &addition["tool"]["definition"]["name"]], ["tool_addition", "search"]);
    assert_eq!(request.headers["anthropic-beta"], "inline-tools-2026-09-15");
    let models = Models::new(mock.settings());
    assert_eq!(
        [NEW_CLAUDE, CLAUDE, BEDROCK, GATEWAY].map(|it| models.facts(it).adds_tools),
        [true, false, false, false]
    );
}

#[tokio::test]
async fn a_long_call_or_thought_is_asked_to_stream() {
    for (model, pointer, expected) in [
        (NEW_CLAUDE, "/tools/0/eager_input_streaming", json!(true)),
        (
            BEDROCK,
            "/additionalModelRequestFields/anthropic_beta/0",
            json!("fine-grained-tool-streaming-2025-05-14"),
        ),
        (BEDROCK, "/additionalModelRequestFields/thinking/display", json!("summarized")),
        (GEMINI, "/generationConfig/thinkingConfig/includeThoughts", json!(true)),
    ] {
        assert_eq!(sent(model, &prompt([])).await.pointer(pointer), Some(&expected), "{model}");
    }
}

#[tokio::test]
async fn a_name_that_gemini_refuses_is_changed_and_changed_back() {
    let mut prompt = prompt([]);
    prompt.tools = [ToolSpec::new("3d_view", "Shows.", Default::default())].into();
    let name = sent(GEMINI, &prompt).await["tools"][0]["functionDeclarations"][0]["name"].clone();
    assert!(name.as_str().unwrap().starts_with('_'));
    let content = json!({"parts": [{"functionCall": {"name": name}}]});
    let event = json!({"candidates": [{"content": content, "finishReason": "STOP"}]});
    let parts = reply_to(GEMINI, stream(GEMINI, &[event])).await.unwrap().parts;
    assert!(matches!(&parts[..], [ReplyPart::Call(call)] if call.name == "3d_view"), "{parts:?}");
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
        (BEDROCK, "/inferenceConfig/maxTokens", json!(64_000)),
        (
            "bedrock/us.anthropic.claude-opus-4-5-20251101-v1:0",
            "/additionalModelRequestFields/anthropic_beta/0",
            json!("interleaved-thinking-2025-05-14"),
        ),
        ("bedrock/openai.gpt-oss-20b-1:0", "/additionalModelRequestFields/reasoning_effort", json!("high")),
        (
            "bedrock/amazon.nova-2-lite-v1:0",
            "/additionalModelRequestFields/reasoningConfig/maxReasoningEffort",
            json!("high"),
        ),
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
