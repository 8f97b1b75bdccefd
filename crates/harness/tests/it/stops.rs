//! A turn ends well only on a whole answer.

use std::time::Duration;

use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

fn cut_off(finish: Finish, parts: impl Into<Vec<ReplyPart>>) -> Result<Reply, ModelError> {
    let mut reply = Reply::new(parts.into());
    reply.finish = finish;
    Ok(reply)
}

fn text(text: &str) -> ReplyPart {
    ReplyPart::Text(text.into())
}

fn thought() -> ReplyPart {
    ReplyPart::Thinking(Thinking::new("hm", Some(Seal::new("large", json!("signed")))))
}

fn answer(rig: &Rig) -> String {
    let mut said = Said::default();
    rig.log.iter().for_each(|entry| said.read(&entry.event));
    said.answer().to_owned()
}

#[test]
fn a_reply_that_is_cut_off_is_continued_and_the_answer_is_whole() {
    for finish in [Finish::MaxTokens, Finish::Unfinished] {
        let script = [
            reply([text("I will look."), bash("ls")]),
            cut_off(finish, [thought()]),
            cut_off(finish, [text("1. back up, 2. dro")]),
            cut_off(finish, [thought()]),
            say("p the table"),
        ];
        let mut rig = Rig::new(agent(json!({})), in_turn(script));
        assert_eq!(
            (rig.turn("go"), answer(&rig).as_str()),
            (StopReason::EndTurn, "1. back up, 2. drop the table")
        );
    }
}

#[test]
fn a_subagent_s_answer_is_whole_too() {
    let script = [
        reply([call("subagent", json!({ "task": "t" }))]),
        cut_off(Finish::MaxTokens, [text("fo")]),
        say("und"),
    ];
    let mut rig = Rig::new(agent(json!({ "subagents": {} })), in_turn(script));
    rig.turn("go");
    assert_eq!(rig.results(), ["found"]);
}

#[test]
fn replies_that_are_always_cut_off_end_the_turn_with_the_cause() {
    let mut half_a_call = Call::new("call_0", "write", Object::new());
    half_a_call.malformed = Some("{".into());
    for part in [text("and so on"), thought(), ReplyPart::Call(half_a_call)] {
        let is_call = matches!(part, ReplyPart::Call(_));
        let mut rig = Rig::new(agent(json!({})), move |_| cut_off(Finish::MaxTokens, [part.clone()]));
        assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::RetriesExhausted, 5));
        assert!(rig.errors()[0].contains("reached its token limit"), "{:?}", rig.errors());
        let is_of_calls = |event: &Event| matches!(event, Event::SessionError { error } if error.fault.kind == reinsman_protocol::ErrorKind::ToolUseLimitReachedError);
        assert_eq!(rig.log.iter().any(|entry| is_of_calls(&entry.event)), is_call);
        rig.model = Box::new(in_turn([]));
        assert_eq!(rig.turn("less, then"), StopReason::EndTurn);
    }
}

#[test]
fn a_reply_that_fills_the_window_brings_a_smaller_view() {
    let script = [
        reply([bash("a")]),
        reply([bash("b")]),
        reply([bash("c")]),
        cut_off(Finish::WindowFull, [thought()]),
    ];
    let mut rig = Rig::new(agent(json!({})), in_turn(script));
    rig.tool = Box::new(|_| "0123456789".repeat(1_000));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    assert!(shown(&rig.prompt).len() < 20_000);
}

#[test]
fn an_agent_may_cap_its_replies() {
    let mut rig = Rig::new(agent(json!({ "reply_tokens": 900 })), in_turn([]));
    rig.turn("go");
    assert_eq!(rig.prompt.max_output_tokens, Some(900));
}

#[test]
fn an_empty_reply_or_a_call_written_as_text_is_corrected_twice_at_most() {
    for flawed in [
        " ",
        r#"I will look. <tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#,
        r#"<tool_call>[{"name": "list_files", "arguments": {}}]"#,
        "<function=bash>\n<parameter=command>ls</parameter>\n</function>",
        r#"[TOOL_CALLS]bash[ARGS]{"command": "ls"}"#,
        r#"{"name": "bash", "parameters": {"command": "ls"}}"#,
        "Let me see.\n```json\n[{\"name\": \"read\", \"arguments\": {\"file_path\": \"a\"}}]\n```",
        "Let me see.\n{\n  \"function\": {\"name\": \"bash\", \"arguments\": \"{}\"}\n}",
        r#"[bash(command="ls")]"#,
    ] {
        let mut rig = Rig::new(agent(json!({})), in_turn([say(flawed), reply([bash("ls")])]));
        assert_eq!((rig.turn("go"), rig.executed.len()), (StopReason::EndTurn, 1), "{flawed}");
        let mut rig = Rig::new(agent(json!({})), move |_| say(flawed));
        assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::RetriesExhausted, 3), "{flawed}");
    }
}

#[test]
fn half_an_answer_that_is_never_continued_is_no_answer() {
    let script = |prompt: &Prompt| {
        if step(prompt) == 0 { cut_off(Finish::MaxTokens, [text("one two th")]) } else { say("") }
    };
    assert_eq!(Rig::new(agent(json!({})), script).turn("go"), StopReason::RetriesExhausted);
}

#[test]
fn an_answer_that_speaks_of_calls_is_an_answer() {
    for fine in [
        "The parser looks for `<tool_call>` in the text.",
        "The template gives:\n```\n<tool_call>{}</tool_call>\n```\nSo it works.",
        r#"{"name": "Ada", "arguments": 3}"#,
        r#"{"name": "bash", "description": "Runs it", "parameters": {}}"#,
        "Use this:\n```python\nread(a == b)[0]\n```",
        "Use this:\n```python\nglob(pathname=\"*.py\", recursive=True)\n```",
        "The client then sends:\n{\"name\": \"read\", \"arguments\": {\"uri\": \"x\"}}",
        "The parser now handles <tool_call> tags.",
    ] {
        let mut rig = Rig::new(agent(json!({})), in_turn([say(fine)]));
        assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::EndTurn, 1), "{fine}");
    }
}

#[test]
fn a_call_that_the_provider_finds_malformed_is_corrected_and_retried_within_bounds() {
    let mut rig = Rig::new(agent(json!({})), in_turn([fault(ModelErrorKind::MalformedCall)]));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    assert!(notices(&rig.prompt)[0].contains("malformed"));
    let mut rig = Rig::new(agent(json!({})), |_| fault(ModelErrorKind::MalformedCall));
    assert_eq!(
        (rig.turn("go"), rig.models.len(), notices(&rig.prompt).len()),
        (StopReason::RetriesExhausted, 6, 2)
    );
}

#[test]
fn a_wait_of_hours_or_a_final_refusal_is_reported_at_once() {
    let limited = ModelError::new(ModelErrorKind::RateLimited, "spent");
    let (mut for_hours, mut for_good) = (limited.clone(), limited);
    for_hours.retry_after = Some(Duration::from_hours(25));
    for_good.is_final = true;
    for (error, told) in
        [(for_hours, "model: spent (it asks for a wait of 25.0 hours)"), (for_good, "model: spent")]
    {
        let mut rig = Rig::new(agent(json!({})), in_turn([Err(error.clone())]));
        assert_eq!((rig.turn("go"), rig.errors()), (StopReason::RetriesExhausted, vec![told]));
        let mut rig = Rig::new(agent(json!({ "fallback_models": ["other"] })), in_turn([Err(error)]));
        assert_eq!((rig.turn("go"), rig.models[1].as_str()), (StopReason::EndTurn, "other"));
    }
}

#[test]
fn refused_reasoning_is_taken_out_once_and_later_reasoning_stays() {
    let script = [
        reply([thought(), bash("a")]),
        fault(ModelErrorKind::ReasoningRejected),
        reply([thought(), bash("b")]),
    ];
    let mut rig = Rig::new(agent(json!({})), in_turn(script));
    assert_eq!((rig.turn("go"), shown(&rig.prompt).matches("signed").count()), (StopReason::EndTurn, 1));
}

#[test]
fn only_the_image_that_was_refused_is_taken_out() {
    let image = |data: &str| Block::Image {
        source: Source::Base64 { media_type: "image/png".into(), data: data.into() },
    };
    let mut refusal = ModelError::new(ModelErrorKind::MediaRejected, "too large");
    refusal.refused_media = [1].into();
    let mut rig = Rig::new(agent(json!({})), in_turn([Err(refusal)]));
    rig.then(Event::message_of(vec![image("AAAA"), image("BBBB"), image("CCCC")]));
    assert_eq!(["AAAA", "BBBB", "CCCC"].map(|data| shown(&rig.prompt).contains(data)), [true, false, true]);
}
