//! The manual's fragments, in one program. It wants an `agent.toml` in the current directory.

use reinsman::extend::{Body, Harness, HarnessTurn, Message, Part, Prompt, async_trait};
use reinsman::{Agent, Config, Undo, harness::PausePoint};

/// Shows the model only the last result.
struct Forgetful;

#[async_trait]
impl Harness for Forgetful {
    async fn turn(&self, turn: &HarnessTurn) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut news = turn.message().to_vec();
        loop {
            let mut prompt = Prompt::default();
            (prompt.tools, prompt.messages) = (turn.tools(), vec![Message::new(Body::User(news))]);
            let reply = turn.ask(prompt).await?;
            match reply.parts.first() {
                Some(Part::Call(call)) => news = turn.call(&call.name, call.input.clone()).await.content,
                _ => break turn.say(reply.text()).await,
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> reinsman::Result<()> {
    let answer = reinsman::Agent::new().await?.run("Why does the test fail?").await?;
    println!("{answer}");

    let agent = Agent::builder().own_harness(Forgetful).build().await?;
    agent.run("Make a file.").await?;
    let turn = agent.turns().await?.pop().expect("it has had a turn");
    println!("{}", agent.diff(&turn.before, &turn.after).await?);
    let undone = agent.undo(Undo::default()).await?;
    agent.rewind(&undone.undo).await?;
    agent.close().await;

    let agent = Agent::builder()
        .config(Config::load("agent.toml")?)
        .harness(|it| it.pause_after = vec![PausePoint::Model])
        .build()
        .await?;
    println!("{}", agent.run("Make a file.").await?.stop);
    Ok(())
}
