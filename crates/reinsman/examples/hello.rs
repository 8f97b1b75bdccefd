//! One call: `cargo run --example hello -- "What is in this directory?"`

#[tokio::main]
async fn main() -> reinsman::Result<()> {
    let prompt = std::env::args().nth(1).unwrap_or_else(|| "What is in this directory?".into());
    println!("{}", reinsman::Agent::new().await?.run(prompt).await?);
    Ok(())
}
