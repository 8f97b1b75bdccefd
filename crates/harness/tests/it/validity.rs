//! What providers demand of a prompt. The runtime's simulation compiles this file too.

use std::collections::HashSet;

use reinsman_protocol::{Block, Body, Prompt, ReplyPart};

/// Fails on whatever a provider would refuse.
pub(crate) fn assert_valid(prompt: &Prompt) {
    let is_legal = |name: &str| {
        (1..=64).contains(&name.len())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
    };
    let is_written = |content: &[Block]| {
        !content.is_empty() && content.iter().filter_map(Block::as_text).all(|text| !text.trim().is_empty())
    };
    let names = HashSet::<&str>::from_iter(prompt.tools.iter().map(|tool| tool.name.as_str()));
    assert!(names.len() == prompt.tools.len() && names.into_iter().all(is_legal));
    assert!(matches!(prompt.messages[0].body, Body::User(_)));
    assert!(!matches!(prompt.messages.last().unwrap().body, Body::Assistant(_)));
    let (mut seen, mut owed) = (HashSet::new(), Vec::new());
    for message in &prompt.messages {
        let answered = match &message.body {
            Body::Results(results) => results.iter().map(|result| &result.call_id).collect(),
            _ => Vec::new(),
        };
        assert_eq!(std::mem::take(&mut owed), answered, "each call needs its result in the next message");
        match &message.body {
            Body::User(content) => assert!(is_written(content)),
            Body::Results(results) => {
                assert!(results.iter().all(|result| is_written(&result.output.content)))
            }
            Body::Assistant(parts) => {
                assert!(!matches!(parts.last(), None | Some(ReplyPart::Thinking(_))));
                for part in parts {
                    assert!(!matches!(part, ReplyPart::Text(text) if text.trim().is_empty()));
                    if let ReplyPart::Call(call) = part {
                        assert!(is_legal(&call.id) && is_legal(&call.name) && seen.insert(&call.id));
                        owed.push(&call.id);
                    }
                }
            }
        }
    }
    assert!(owed.is_empty());
}
