//! Takes one step and exits. Run it again, with the id that it prints, for the next:
//! `cargo run --example steps -- [SESSION]`

use reinsman::{Agent, Stop, harness::PausePoint};

#[tokio::main]
async fn main() -> reinsman::Result<()> {
    let session = std::env::args().nth(1);
    let builder = match &session {
        Some(id) => Agent::builder().session(id),
        None => Agent::builder().harness(|it| it.pause_after = vec![PausePoint::Model, PausePoint::Tools]),
    };
    let agent = builder.build().await?;
    let turn =
        if session.is_some() { agent.resume() } else { agent.run("Count the files in this directory.") };
    let answer = turn.await?;
    match answer.stop {
        Stop::Done => println!("{answer}"),
        stop => println!("{stop}: {}", agent.session_id()),
    }
    agent.close().await;
    Ok(())
}
