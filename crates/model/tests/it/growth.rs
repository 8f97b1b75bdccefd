//! On every wire a longer conversation's request extends a shorter one's, and keeps its vendor's rules.

use std::sync::Arc;

use fastrand::Rng;
use reinsman_protocol::{
    Block, Body, Call, CallResult, Message, Notice, ReplyPart, Source, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};

use crate::{
    mock::{Mock, ask, prompt},
    requests::{image, notice},
    vendors::*,
};

const MISTRAL: &str = "openai-chat/mistralai/Devstral-Small";
const GEMMA: &str = "openai-chat/google/Gemma-3-27b";

#[tokio::test]
async fn a_longer_prompt_s_request_extends_the_shorter_s() {
    let more = [NEW_CLAUDE, LLAMA, MISTRAL, GEMMA, GATEWAY, PROFILE, "openai/gpt-5.5"];
    for model in ALL.into_iter().chain(more) {
        let mock = Mock::new([whole(model)]).await;
        let models = reinsman_model::Models::new(mock.settings());
        for seed in 0..12 {
            let (mut random, mut prompt, mut before) = (Rng::with_seed(seed), prompt([]), None::<String>);
            prompt.messages.splice(..0, random.bool().then(|| notice("opening", Notice::Reminder)));
            for step in 0..6 {
                let own = ask(&models, model, &prompt).await.unwrap().parts;
                let body = mock.last_request().body;
                check_rules(model, &body);
                let now = content(body);
                assert!(before.is_none_or(|before| now.starts_with(&before)), "{model}, seed {seed}: {now}");
                for word in prompt.messages.iter().filter(|message| message.notice.is_some()).map(text) {
                    assert_eq!(now.matches(&word).count(), 1, "{model}, seed {seed}: {word} in {now}");
                }
                before = Some(now);
                prompt.messages.extend(next_step(&mut random, step, &own[0]));
                // As after a restart, nothing is remembered of how it was encoded.
                if random.bool() {
                    prompt.messages = serde_json::from_value(json!(prompt.messages)).unwrap();
                }
            }
        }
    }
}

fn text(message: &Arc<Message>) -> String {
    let Body::User(blocks) = &message.body else { panic!("a notice is on the user's side") };
    reinsman_protocol::text_of(blocks)
}

/// A reply, its results, and whatever may come before the next one.
fn next_step(random: &mut Rng, step: usize, thought: &ReplyPart) -> Vec<Arc<Message>> {
    let ids = Vec::from_iter((0..random.usize(..3)).map(|call| format!("call_{step}_{call}")));
    let mut parts = Vec::from_iter(random.bool().then(|| thought.clone()));
    parts.extend((ids.is_empty() || random.bool()).then(|| ReplyPart::Text("Well.".into())));
    parts.extend(ids.iter().map(|id| ReplyPart::Call(Call::new(id, "bash", Default::default()))));
    let mut messages = vec![Message::new(Body::Assistant(parts))];
    if !ids.is_empty() {
        let result = |id| CallResult::new(id, "bash", ToolOutput::new(blocks(random), random.u8(..4) == 0));
        messages.push(Message::new(Body::Results(ids.iter().map(result).collect())));
    }
    for count in 0..random.usize(usize::from(ids.is_empty())..4) {
        let word = format!("notice-{step}-{count}");
        let tool = ToolSpec::new(format!("tool_{step}_{count}"), "More.", Default::default());
        messages.push(match random.u8(..4) {
            0 => notice(&word, Notice::Reminder),
            1 => notice(&word, Notice::Instruction),
            2 => notice(&word, Notice::Tools(vec![tool])),
            _ => Message::new(Body::User(blocks(random))),
        });
    }
    messages
}

fn blocks(random: &mut Rng) -> Vec<Block> {
    let source = Source::Base64 { media_type: "application/pdf".into(), data: "JVBE".into() };
    let all = [
        Block::text("plain"),
        Block::text("é \"}}]}\\"),
        image(),
        Block::Document { source, title: None, context: None },
    ];
    (0..random.usize(1..3)).map(|_| all[random.usize(..all.len())].clone()).collect()
}

/// All that the model reads, up to the end of the last message.
fn content(mut body: Value) -> String {
    unmark(&mut body);
    let head =
        ["system", "systemInstruction", "instructions", "tools", "toolConfig"].map(|field| &body[field]);
    format!("{}{}", json!(head), turns(&body).iter().map(Value::to_string).collect::<String>())
}

fn unmark(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| item["cachePoint"].is_null());
            items.iter_mut().for_each(unmark);
        }
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(unmark);
        }
        _ => {}
    }
}

fn turns(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|field| body[field].as_array()).unwrap()
}

fn check_rules(model: &str, body: &Value) {
    let roles: String = turns(body).iter().map(|turn| &turn["role"].as_str().unwrap_or("-")[..1]).collect();
    let text = body.to_string();
    assert!(
        text.matches("cache_control").count() + text.matches("cachePoint").count() <= 4,
        "{model}: {text}"
    );
    match model {
        // A system turn follows the user's, and the model's follows it.
        CLAUDE | NEW_CLAUDE | BEDROCK | LLAMA | PROFILE | GEMINI => {
            let plain = roles.replace("us", "u").replace('m', "a");
            assert_eq!(plain, "ua".repeat(plain.len() / 2) + "u", "{model}: {roles}");
        }
        // These templates count neither calls nor results.
        MISTRAL | GEMMA => {
            let counted =
                turns(body)[1..].iter().filter(|it| it["role"] != "tool" && it["tool_calls"].is_null());
            for (turn, role) in counted.zip(["user", "assistant"].iter().cycle()) {
                assert_eq!(turn["role"], *role, "{model}: {roles}");
            }
        }
        CHAT | GATEWAY => assert!(!roles[1..].contains('s') && !roles.contains("uu"), "{model}: {roles}"),
        _ => {}
    }
    for turn in turns(body) {
        let blocks = [&turn["content"], &turn["parts"]].into_iter().filter_map(Value::as_array).flatten();
        let has = |kind: &str| blocks.clone().any(|block| !block[kind].is_null());
        let has_result = has("functionResponse") || model == LLAMA && has("toolResult");
        assert!(!(has_result && has("text")), "{model}: {turn}");
        let id = turn["tool_call_id"].as_str();
        assert!(model != MISTRAL || id.is_none_or(|id| id.len() == 9), "{turn}");
    }
    let names =
        Vec::from_iter(text.split("\"name\":\"document-").skip(1).filter_map(|it| it.split('"').next()));
    assert!(names.iter().enumerate().all(|(index, name)| !names[..index].contains(name)), "{text}");
}
