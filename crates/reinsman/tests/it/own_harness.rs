use std::error::Error;

use reinsman::{
    Limit, Stop,
    extend::{Block, Body, Harness, HarnessTurn, Message, Object, Part, Prompt, Ruling, async_trait},
};
use serde_json::json;

use crate::{Rig, call, say};

/// Asks afresh each time, showing only the last result, and counts its turns.
struct Forgetful;

#[async_trait]
impl Harness for Forgetful {
    async fn turn(&self, turn: &HarnessTurn) -> Result<(), Box<dyn Error + Send + Sync>> {
        turn.save("|").await;
        let mut news = turn.message().to_vec();
        loop {
            let mut prompt = Prompt::default();
            (prompt.tools, prompt.messages) = (turn.tools(), vec![Message::new(Body::User(news))]);
            let reply = turn.ask(prompt).await?;
            match reply.parts.first() {
                Some(Part::Call(call)) => news = turn.call(&call.name, call.input.clone()).await.content,
                _ if reply.text() == "Give up." => return Err("it gave up".into()),
                _ => break turn.say(format!("{} {}", reply.text(), turn.saved().len())).await,
            }
        }
        Ok(())
    }
}

fn bash(command: &str) -> Part {
    call("bash", json!({ "command": command }))
}

#[tokio::test]
async fn an_own_harness_works_under_our_policy_and_keeps_its_state_in_the_log() {
    let rig = Rig::new([bash("touch a"), bash("touch b"), say("Done."), say("Again.")]);
    let rule = |_: &str, input: &Object| match input["command"] == "touch a" {
        true => Ruling::Allow,
        false => Ruling::Deny("only a".into()),
    };
    let agent = rig.builder().own_harness(Forgetful).intervention(rule).build().await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().to_string(), "Done. 0");
    assert_eq!(
        rig.last_prompt().messages[0].body,
        Body::User(vec![Block::text("This call was denied: only a")])
    );
    assert!(rig.root.path().join("work/a").exists() && !rig.root.path().join("work/b").exists());
    agent.close().await;

    let again = || rig.builder().session(agent.session_id());
    assert!(again().build().await.is_err_and(|error| error.to_string().contains("harness.kind")));
    let agent = again().own_harness(Forgetful).build().await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().to_string(), "Again. 1");
}

#[tokio::test]
async fn a_limit_or_its_own_error_ends_an_own_harnesss_turn() {
    let rig = Rig::new([bash("true"), bash("true"), say("Give up.")]);
    let builder = rig.builder().own_harness(Forgetful).harness(|it| it.limits.turns = 2.try_into().ok());
    let agent = builder.build().await.unwrap();
    assert_eq!(agent.run("go").await.unwrap().stop, Stop::Limit(Limit::Turns));
    assert!(agent.run("go").await.unwrap_err().to_string().contains("harness: it gave up"));
}
