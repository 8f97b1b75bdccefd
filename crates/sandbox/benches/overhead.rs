//! What a sandbox adds to a command, to a start and to a download: `cargo bench -p reinsman-sandbox`.

use std::{
    error::Error,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use reinsman_protocol::{Builtin, EventId, Object, SessionId, text_of};
use reinsman_sandbox::{Backend, Config, Lifetime, Limits, Sandboxes, Spec, Workspace};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const DOWNLOAD: &str = "curl -sS -o /dev/null -w %{speed_download}";

#[tokio::main]
async fn main() -> Result {
    let data = tempfile::tempdir()?;
    let sandboxes = Sandboxes::new(Config {
        data_dir: data.path().into(),
        backend: Backend::Bwrap,
        placement: Default::default(),
        linger: Duration::from_secs(60),
        lifetime: Lifetime::EndWithProcess,
        limits: Limits::default(),
        guards_git: true,
        settings: Vec::new(),
    })?;
    let new_spec = || Spec::new(SessionId::random(), Workspace::Own);
    let bare = "--unshare-all --ro-bind / / --proc /proc --dev /dev bash -c".split(' ');
    time("bare bubblewrap", 30, async || {
        Ok(Command::new("bwrap").args(bare.clone()).arg("seq 250").output().map(drop)?)
    })
    .await?;
    time("new sandbox and first call", 30, async || bash(&sandboxes, &new_spec(), "seq 250").await.map(drop))
        .await?;
    let mut spec = new_spec();
    spec.tunnel = Some(Arc::new(|connection| drop(tokio::spawn(serve_gigabyte(connection)))));
    time("call of a shell builtin", 500, async || bash(&sandboxes, &spec, "echo").await.map(drop)).await?;
    time("call of `seq 250`", 500, async || bash(&sandboxes, &spec, "seq 250").await.map(drop)).await?;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let direct = format!("{DOWNLOAD} --noproxy '*' http://{}", listener.local_addr()?);
    tokio::spawn(async move { serve_gigabyte(listener.accept().await?.0).await });
    println!(
        "direct download: {} B/s",
        String::from_utf8(Command::new("sh").args(["-c", &direct]).output()?.stdout)?
    );
    println!(
        "tunnelled download: {} B/s",
        bash(&sandboxes, &spec, &format!("{DOWNLOAD} http://files.test")).await?
    );
    sandboxes.close_all().await;
    Ok(())
}

async fn time(name: &str, runs: usize, mut work: impl AsyncFnMut() -> Result) -> Result {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed());
    }
    times.sort();
    println!("{name}: median {:.2?}, least {:.2?}", times[runs / 2], times[0]);
    Ok(())
}

async fn bash(sandboxes: &Sandboxes, spec: &Spec, command: &str) -> Result<String> {
    let (hand, call) = (sandboxes.open(spec, 1).await?, EventId::random());
    let input = Object::from_iter([("command".into(), command.into())]);
    let output = hand.execute(call, spec.session.primary_thread(), Builtin::Bash, &input).await?;
    hand.release(call);
    let text = text_of(&output.content);
    if output.is_error { Err(text.into()) } else { Ok(text) }
}

async fn serve_gigabyte(mut connection: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut block = vec![0; 1 << 18];
    let _request = connection.read(&mut block).await?;
    connection.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await?;
    for _ in 0..4096 {
        connection.write_all(&block).await?;
    }
    connection.shutdown().await
}
