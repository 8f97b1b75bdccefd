//! Ollama's window, its own chat API, and servers that only imitate it.

use reinsman_model::Models;
use reinsman_protocol::{Body, Effort, Finish, ModelErrorKind, ReplyPart, ToolOutput};
use serde_json::{Value, json};

use crate::{
    mock::{Answer, Mock, ask, prompt},
    requests::result,
    vendors::{CHAT, whole},
};

const MODEL: &str = "ollama/tiny";

fn shown(trained: u64, capabilities: &[&str], parameters: &str) -> Answer {
    let info = json!({"general.architecture": "llama", "llama.context_length": trained});
    Answer::json(200, &json!({"model_info": info, "capabilities": capabilities, "parameters": parameters}))
}

fn running(window: Option<u64>) -> Answer {
    let models =
        Vec::from_iter(window.map(|tokens| json!({"name": "tiny:latest", "context_length": tokens})));
    Answer::json(200, &json!({"models": models}))
}

fn lines(messages: &[Value], reason: &str, [read, written]: [u64; 2]) -> Answer {
    let end = json!({"done": true, "done_reason": reason, "prompt_eval_count": read, "eval_count": written});
    let events = messages.iter().map(|message| json!({"message": message, "done": false})).chain([end]);
    Answer::bytes(events.map(|event| format!("{event}\n")).collect::<String>())
        .with("content-type", "application/x-ndjson")
}

fn hello() -> Answer {
    lines(&[json!({"content": "Hello"})], "stop", [10, 2])
}

/// An Ollama that has the model loaded with a window of 8,192, and then gives these replies.
async fn loaded(capabilities: &[&str], replies: impl IntoIterator<Item = Answer>) -> Mock {
    let mut answers = vec![shown(8192, capabilities, ""), running(Some(8192))];
    answers.extend(replies.into_iter().flat_map(|reply| [running(Some(8192)), reply]));
    Mock::new(answers).await
}

fn paths(mock: &Mock) -> Vec<String> {
    mock.requests().into_iter().map(|request| request.path).collect()
}

fn last_body(mock: &Mock) -> Value {
    mock.requests().pop().unwrap().body
}

#[tokio::test]
async fn the_window_is_the_user_s_choice_or_a_usual_one_and_never_more_than_the_model_has() {
    for (trained, flag, modelfile, variable, in_memory, window) in [
        (131_072, None, "", None, None, 32_768),
        (131_072, None, "", None, Some(4096), 32_768),
        (131_072, None, "", None, Some(65_536), 65_536),
        (8192, None, "", None, None, 8192),
        (131_072, None, "", Some("12000"), None, 12_000),
        (131_072, None, "top_k 20\nnum_ctx       6000", Some("12000"), None, 6000),
        (131_072, Some(5000), "num_ctx 6000", Some("12000"), None, 5000),
        (8192, Some(50_000), "", None, None, 8192),
    ] {
        let mock = Mock::new([shown(trained, &["tools"], modelfile), running(in_memory)]).await;
        let mut settings = mock.settings();
        settings.local.context_tokens = flag;
        settings.env.extend(variable.map(|tokens| ("OLLAMA_CONTEXT_LENGTH".into(), tokens.into())));
        let models = Models::new(settings);
        models.inquire(MODEL).await;
        assert_eq!(models.facts(MODEL).window_tokens, window);
    }
}

#[tokio::test]
async fn a_model_is_loaded_with_its_window_and_believed_when_it_gets_less() {
    let load = Answer::json(200, &json!({"done": true, "done_reason": "load"}));
    let small = running(Some(4096));
    let answers =
        [shown(131_072, &["tools"], ""), small.clone(), small, load, running(Some(16_384)), hello()];
    let mock = Mock::new(answers).await;
    let models = Models::new(mock.settings());
    assert_eq!(ask(&models, MODEL, &prompt([])).await.unwrap().text(), "Hello");
    assert_eq!(models.facts(MODEL).window_tokens, 16_384);

    let chats = mock.requests().into_iter().filter(|request| request.path == "/api/chat");
    let asked = chats.map(|chat| json!([chat.body["options"], chat.body["truncate"], chat.body["shift"]]));
    assert_eq!(Vec::from_iter(asked), vec![json!([{"num_ctx": 32_768}, false, false]); 2]);
}

#[tokio::test]
async fn thinking_and_calls_go_back_as_they_came() {
    let call = json!({"id": "c1", "function": {"name": "bash", "arguments": {"command": "ls"}}});
    let pieces = [json!({"thinking": "Hm."}), json!({"content": "Look"}), json!({"tool_calls": [call]})];
    let mock = loaded(&["tools", "thinking"], [lines(&pieces, "stop", [10, 20]), hello()]).await;
    let models = Models::new(mock.settings());
    let parts = ask(&models, MODEL, &prompt([])).await.unwrap().parts;
    assert!(
        matches!(parts[..], [ReplyPart::Thinking(_), ReplyPart::Text(_), ReplyPart::Call(_)]),
        "{parts:?}"
    );

    let history = [Body::Assistant(parts), result("c1", ToolOutput::text("a.txt"))];
    ask(&models, MODEL, &prompt(history)).await.unwrap();
    let expected = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Run this command: ls"},
        {"role": "assistant", "content": "Look", "thinking": "Hm.", "tool_calls": [call]},
        {"role": "tool", "content": "a.txt", "tool_name": "bash", "tool_call_id": "c1"},
    ]);
    assert_eq!(last_body(&mock)["messages"], expected);
}

#[tokio::test]
async fn only_a_model_that_can_think_is_asked_to() {
    let mut prompt = prompt([]);
    prompt.effort = Some(Effort::Max);
    for (capabilities, think) in [(&["tools"][..], Value::Null), (&["tools", "thinking"], json!("high"))] {
        let mock = loaded(capabilities, [hello()]).await;
        mock.ask(MODEL, &prompt).await.unwrap();
        assert_eq!(paths(&mock), ["/api/show", "/api/ps", "/api/ps", "/api/chat"]);
        assert_eq!(last_body(&mock)["think"], think);
    }
}

#[tokio::test]
async fn a_full_window_is_told_apart_from_a_long_reply() {
    for (tokens, finish) in [([100, 50], Finish::MaxTokens), ([8000, 192], Finish::WindowFull)] {
        let mock = loaded(&["tools"], [lines(&[json!({"content": "One"})], "length", tokens)]).await;
        assert_eq!(mock.ask(MODEL, &prompt([])).await.unwrap().finish, finish);
    }
    let refusal = Answer::json(400, &json!({"error": "the input length exceeds the context length"}));
    let error = loaded(&["tools"], [refusal]).await.ask(MODEL, &prompt([])).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::TooLong { window: Some(8192) });
}

#[tokio::test]
async fn a_call_that_ollama_throws_away_is_no_empty_answer() {
    let mock = loaded(&["tools"], [lines(&[], "stop", [100, 40])]).await;
    let error = mock.ask(MODEL, &prompt([])).await.unwrap_err();
    assert_eq!((error.kind, error.usage.output_tokens), (ModelErrorKind::MalformedCall, 40));
}

#[tokio::test]
async fn a_server_with_only_chat_completions_is_asked_about_the_model_once() {
    let mock = Mock::new([Answer::json(404, &json!({})), whole(CHAT)]).await;
    let models = Models::new(mock.settings());
    for _ in 0..2 {
        ask(&models, MODEL, &prompt([])).await.unwrap();
    }
    assert_eq!(paths(&mock), ["/api/show", "/v1/chat/completions", "/v1/chat/completions"]);
}

#[tokio::test]
async fn a_busy_ollama_is_not_taken_for_an_imitation() {
    let mock = Mock::new([Answer::json(503, &json!({"error": "server busy"})), whole(CHAT)]).await;
    assert_eq!(mock.ask(MODEL, &prompt([])).await.unwrap_err().kind, ModelErrorKind::Overloaded);
    assert_eq!(paths(&mock), ["/api/show"]);
}

#[tokio::test]
async fn a_model_in_ollama_s_cloud_has_its_whole_window_and_is_not_loaded() {
    let mock = Mock::new([shown(262_144, &["tools"], ""), whole(CHAT)]).await;
    let models = Models::new(mock.settings());
    let mut prompt = prompt([]);
    prompt.effort = Some(Effort::High);
    ask(&models, "ollama/big:cloud", &prompt).await.unwrap();
    assert_eq!(paths(&mock), ["/api/show", "/v1/chat/completions"]);
    assert_eq!(last_body(&mock)["reasoning_effort"], Value::Null);
    assert_eq!(models.facts("ollama/big:cloud").window_tokens, 262_144);
}
