//! What a provider sends, in each dialect.

use std::{collections::BTreeMap, sync::LazyLock};

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use libfuzzer_sys::arbitrary::Result;
use reinsman_model::{Models, Settings};
use reinsman_protocol::*;
use serde_json::Value;

use crate::{
    Input, TOKIO, few,
    loopback::{Loopback, chunked},
    mutate::{Damage, Stock},
};

const KEY: &str = "key-5e1f0c77";
const BEDROCK: &str = "bedrock/global.anthropic.claude-sonnet-5-5";

static DIALECTS: LazyLock<[(&str, Stock); 5]> = LazyLock::new(|| {
    [
        ("claude-sonnet-4-5", include_str!("../stock/messages.jsonl")),
        ("openai-chat/tiny", include_str!("../stock/chat.jsonl")),
        ("openai/gpt-6-sol", include_str!("../stock/responses.jsonl")),
        ("gemini/gemini-3.8-flash", include_str!("../stock/gemini.jsonl")),
        (BEDROCK, include_str!("../stock/bedrock.jsonl")),
    ]
    .map(|(model, events)| (model, Stock::new(events)))
});

static PROVIDER: LazyLock<(Loopback, Models)> = LazyLock::new(|| {
    let server = Loopback::start();
    let mut settings = Settings::default();
    let urls = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"];
    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"];
    settings.env.extend(urls.map(|name| (name.into(), server.url.clone())));
    settings.env.extend(keys.map(|name| (name.into(), KEY.into())));
    settings.env.insert("AWS_REGION".into(), "eu-west-1".into());
    (server, Models::new(settings))
});

pub(crate) fn reply(input: &mut Input<'_>) -> Result<()> {
    let ((model, stock), sizes, damage) = (input.choose(&*DIALECTS)?, few(input, 4)?, Damage::new(input)?);
    let (head, is_stream) = match input.int_in_range(0..=7)? {
        0..6 => ("200 \r\n", true),
        _ => (*input.choose(&["200 \r\ncontent-type: application/json\r\n", "400 \r\n", "429 \r\n"])?, false),
    };
    let events = stock.sequence(input)?;
    let body = match is_stream {
        true => events.iter().flat_map(|event| frame(model, event)).collect(),
        false => events.last().map(Value::to_string).unwrap_or_default().into(),
    };
    check(model, head, &damage.apply(body), sizes);
    Ok(())
}

fn frame(model: &str, event: &Value) -> Vec<u8> {
    match event {
        Value::Object(fields)
            if model == BEDROCK
                && let Some((kind, payload)) = fields.iter().next() =>
        {
            let kind = Header::new(":event-type", HeaderValue::String(kind.clone().into()));
            let mut bytes = Vec::new();
            write_message_to(&Frame::new(payload.to_string()).add_header(kind), &mut bytes).unwrap();
            bytes
        }
        Value::String(raw) => format!("data: {raw}\n\n").into(),
        event => format!("data: {event}\r\n\r\n").into(),
    }
}

fn check(model: &str, head: &str, body: &[u8], sizes: &[u8]) {
    let ask = |sizes| ask(model, chunked(format!("HTTP/1.1 {head}").as_bytes(), body, sizes));
    let whole = ask(&[]);
    assert!(sizes.is_empty() || whole == ask(sizes), "the outcome depends on how the bytes are split");
    match whole {
        Ok(reply) => reply.parts.iter().for_each(can_be_logged),
        Err(error) => {
            assert!(!error.message.contains(KEY), "an error shows the key");
            assert!(!error.message.contains(char::is_control), "an error holds a control character");
        }
    }
}

fn ask(model: &str, answer: Vec<u8>) -> Result<Reply, ModelError> {
    let ((server, models), mut prompt) = (&*PROVIDER, Prompt::default());
    *server.answer.lock().unwrap() = answer;
    prompt.messages = vec![Message::new(Body::User(vec![Block::text("go")]))];
    let mut previews = BTreeMap::<usize, String>::new();
    let mut note = |delta: Delta| {
        if let Delta::Text { index, text } = delta {
            previews.entry(index).or_default().push_str(text);
        }
    };
    let reply = TOKIO.block_on(async { models.get(model).await.unwrap().reply(&prompt, &mut note).await })?;
    let texts = reply.parts.iter().enumerate().filter_map(|(index, part)| match part {
        ReplyPart::Text(text) if !text.is_empty() => Some((index, text.clone())),
        _ => None,
    });
    assert_eq!(previews, texts.collect(), "the previews do not add up to the reply");
    Ok(reply)
}

/// An entry of the log has room to spare around it.
fn can_be_logged(part: &ReplyPart) {
    let inner = match part {
        ReplyPart::Call(call) => serde_json::json!([call.input, call.seal]),
        ReplyPart::Thinking(thinking) => serde_json::json!(thinking),
        _ => return,
    };
    let nested = format!("{}{inner}{}", "[".repeat(16), "]".repeat(16));
    serde_json::from_str::<Value>(&nested).expect("a part could not be read back from the log");
}
