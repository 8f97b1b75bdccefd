//! How fast curl downloads 1 GB over loopback, directly and through the proxy: `cargo bench -p reinsman-egress`.

#![allow(clippy::unwrap_used)]

use std::{sync::Arc, time::Instant};

use reinsman_egress::{Config, Egress, Gate, RateLimit, Rules, Secret, UpstreamProxy, Vault};
use reinsman_protocol::{Networking, SessionId};
use reinsman_store::SqliteStore;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    process::Command,
};

const MEGABYTES: usize = 1024;
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    let Some(words) = std::env::args().any(|word| word == "--bench").then(|| std::env::args().skip(1)) else {
        return;
    };
    let wanted: Vec<_> = words.filter(|word| !word.starts_with('-')).collect();
    let dir = tempfile::tempdir().unwrap();
    let store = Arc::new(SqliteStore::open(dir.path()).unwrap());
    let started = Instant::now();
    let vault = Vault::new(store.clone(), None, dir.path()).unwrap();
    let (upstream, rate_limit) = (UpstreamProxy::default(), RateLimit::default());
    let config = Config { store, vault, data_dir: dir.path().into(), trust_ca: vec![], upstream, rate_limit };
    let egress = Egress::new(config).unwrap();
    println!("start-up: {:.2?}", started.elapsed());

    let allowed_hosts = vec!["127.0.0.1".to_owned()];
    let secrets = vec![Secret::new("TOKEN", "real-secret-4be07c19d2".into(), allowed_hosts.clone()).unwrap()];
    let networking =
        Networking::Limited { allowed_hosts, allow_mcp_servers: false, allow_package_managers: false };
    let rules = Rules::new(SessionId::random(), networking);
    let plain = proxy("no secrets", egress.gate(rules.clone())).await;
    let scrubbing = proxy("a new key and CA", egress.gate(Rules { secrets, ..rules })).await;

    let url = listen(send_file).await;
    let mut ways = vec![
        ("direct", vec!["--noproxy", "*"]),
        ("plain HTTP", vec!["-x", &plain]),
        ("HTTP in a tunnel", vec!["-p", "-x", &plain]),
        // A request that does not start with a letter is not taken for HTTP, so it is passed along as TLS is.
        ("unopened tunnel", vec!["-p", "-x", &plain, "-X", "_GET"]),
        ("scrubbed", vec!["-x", &scrubbing]),
    ];
    ways.retain(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| name.contains(word)));
    let mut speeds = vec![Vec::new(); ways.len()];
    for _ in 0..ROUNDS {
        for ((_, flags), speeds) in ways.iter().zip(&mut speeds) {
            let started = Instant::now();
            let mut curl = Command::new("curl");
            assert!(
                curl.args(["-fsS", "-o", "/dev/null", &url]).args(flags).status().await.unwrap().success()
            );
            speeds.push((MEGABYTES as f64 / started.elapsed().as_secs_f64()) as u64);
        }
    }
    for ((name, _), mut speeds) in ways.iter().zip(speeds) {
        speeds.sort_unstable();
        println!("{name}: median {} MB/s of {speeds:?}", speeds[ROUNDS / 2]);
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .filter_map(|line| line.strip_prefix("VmHWM:"))
        .for_each(|peak| println!("peak memory:{peak}"));
}

async fn proxy(name: &str, gate: Gate) -> String {
    let started = Instant::now();
    gate.sandbox_setup().await.unwrap();
    println!("first sandbox setup, {name}: {:.2?}", started.elapsed());
    listen(move |stream| {
        let gate = gate.clone();
        async move { gate.serve(stream).await }
    })
    .await
}

async fn send_file(mut stream: TcpStream) {
    let mut megabyte = vec![0; 1 << 20];
    assert!(stream.read(&mut megabyte).await.unwrap() > 0);
    fastrand::fill(&mut megabyte);
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", MEGABYTES << 20);
    stream.write_all(head.as_bytes()).await.unwrap();
    for _ in 0..MEGABYTES {
        stream.write_all(&megabyte).await.unwrap();
    }
}

async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    url
}
