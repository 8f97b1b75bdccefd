//! A Rust tool, an approval, events and a typed result: `cargo run --example tools`

use reinsman::{Agent, Event, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Part {
    /// Such as "bolt".
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    #[schemars(range(min = 1))]
    quantity: u32,
}

async fn stock(part: Part) -> Result<u32, String> {
    match part.name.as_str() {
        "bolt" => Ok(12),
        other => Err(format!("we do not keep {other}")),
    }
}

#[tokio::main]
async fn main() -> reinsman::Result<()> {
    let tool = Tool::new("stock", "How many of a part we have.", stock).needs_approval();
    let agent = Agent::builder().tool(tool).build().await?;
    let mut turn = agent.run_as::<Order>("We need 50 bolts. How many must we order?");
    while let Some(event) = turn.event().await {
        match event {
            Event::Call(call) => eprintln!("{} {}", call.tool, call.input),
            Event::Approval(approval) => approval.allow(),
            _ => {}
        }
    }
    println!("Order {}.", turn.await?.quantity);
    agent.close().await;
    Ok(())
}
