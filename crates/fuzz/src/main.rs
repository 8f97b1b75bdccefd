//! Feeds libFuzzer's inputs to the target that `FUZZ_TARGET` names. Each reaches its parser as the product does.
#![no_main]
#![allow(clippy::unwrap_used)]

mod hand;
mod import;
mod loopback;
mod mirror;
mod mutate;
mod provider;
mod proxy;
mod services;
#[path = "../../harness/tests/it/validity.rs"]
mod validity;

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};

type Input<'a> = Unstructured<'a>;
type Target = fn(&mut Input<'_>) -> Result<()>;

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap().as_str() {
    "provider" => provider::reply,
    "hand-frames" => hand::frames,
    "hand-files" => mirror::records,
    "proxy-http" => proxy::http,
    "proxy-websocket" => proxy::websocket,
    "import-log" => import::log,
    "import-files" => import::files,
    other => panic!("there is no target {other}"),
});

static TOKIO: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(&mut Input::new(bytes)).ok();
});

/// Up to `most` bytes.
fn few<'a>(input: &mut Input<'a>, most: usize) -> Result<&'a [u8]> {
    let length = input.int_in_range(0..=most)?;
    input.bytes(length.min(input.len()))
}
