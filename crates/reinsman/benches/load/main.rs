//! Load on the real server: `cargo bench -p reinsman --bench load -- ARGUMENTS`, which are
//! `streams [SESSIONS [SECONDS]]` or `idle [SESSIONS]`.

mod idle;
mod model;
mod server;
mod streams;

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    #[expect(deprecated, reason = "the client wants a provider, though it speaks no TLS")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let name = words.next();
    let mut number_or = |default| words.next().map_or(Ok(default), |word| word.parse());
    match name.as_deref() {
        None | Some("streams") => streams::measure(number_or(10_000)?, number_or(20)?).await,
        Some("idle") => idle::measure(number_or(1_000_000)?).await,
        Some(other) => bail!("`{other}` is neither `streams` nor `idle`"),
    }
}

fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}
