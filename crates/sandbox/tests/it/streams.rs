use std::{io::ErrorKind, sync::Arc, time::Duration};

use reinsman_sandbox::{Backend, Command, Connection};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy, repeat, sink};

use crate::{Rig, assert_has};

const AMPLE: Duration = Duration::from_secs(20);

async fn serve_download(connection: Connection) {
    let mut connection = BufReader::new(connection);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        assert!(connection.read_line(&mut request).await.unwrap() > 0);
    }
    assert!(request.starts_with("GET http://files.test/ "));
    connection.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.unwrap();
    copy(&mut repeat(7).take(3_000_000), &mut connection).await.unwrap();
    connection.shutdown().await.unwrap();
}

#[tokio::test]
async fn connections_to_the_proxy_port_reach_the_brain() {
    for backend in [crate::backend(), Backend::None] {
        let mut rig = Rig::with(|config| config.backend = backend);
        rig.spec.tunnel = Some(Arc::new(|connection| drop(tokio::spawn(serve_download(connection)))));
        let output = rig.bash("echo $NO_PROXY; curl -sS http://files.test/ http://files.test/ | wc -c").await;
        assert_eq!(output.unwrap(), "localhost,127.0.0.1,::1\n6000000\n");
        rig.end().await;
    }
}

#[tokio::test]
async fn a_process_streams_both_ways_and_an_unread_one_holds_up_nothing() {
    let rig = Rig::new();
    let hand = rig.hand().await;
    let _unread = hand.spawn(Command::new(["yes"]));
    let mut cat = hand.spawn(Command::new(["cat"]));
    let (mut stdin, mut stdout) = (cat.stdin.take().unwrap(), cat.stdout.take().unwrap());
    let feed = async move { copy(&mut repeat(1).take(2_000_000), &mut stdin).await.unwrap() };
    let (fed, echoed) = tokio::join!(feed, async { copy(&mut stdout, &mut sink()).await.unwrap() });
    assert_eq!((fed, echoed, cat.wait().await.unwrap()), (2_000_000, 2_000_000, 0));
    assert_eq!(rig.bash("echo free").await.unwrap(), "free\n");
    rig.end().await;
}

#[tokio::test]
async fn run_bounds_output_and_time_and_a_dropped_process_is_killed() {
    let rig = Rig::new();
    let hand = rig.hand().await;
    let mut command = Command::new(["sh", "-c", "seq 500000; echo $A $PWD >&2; exit 3"]);
    (command.env, command.cwd) = (vec![("A".into(), "a".into())], Some("/tmp".into()));
    let output = hand.run(command, AMPLE).await.unwrap();
    assert_eq!((output.code, output.stdout.len(), &output.stderr[..]), (3, 1 << 20, &b"a /tmp\n"[..]));
    assert_has(&hand.run(Command::new(["no-such"]), AMPLE).await.unwrap_err().to_string(), "no-such");
    let late = hand.run(Command::new(["sleep", "60"]), Duration::from_millis(10)).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
    let holder = hand.spawn(Command::new(["flock", "lock", "sh", "-c", ">held; sleep 60"]));
    rig.until_exists("held").await;
    drop(holder);
    rig.bash("flock lock true").await.unwrap();
    rig.end().await;
}

#[tokio::test]
async fn only_regular_files_are_listed_and_read() {
    let rig = Rig::new();
    rig.bash("mkdir d; echo hi >d/.f; ln -s d/.f link; ln -s d dirlink; mkfifo pipe; seq 500000 >long")
        .await
        .unwrap();
    let hand = rig.hand().await;
    let files = hand.list("/workspace").await.unwrap().files;
    assert_eq!(
        Vec::from_iter(files.iter().map(|file| (&*file.path, file.size))),
        [("long", 3_388_895), ("d/.f", 3)]
    );
    assert!(hand.list("dirlink").await.is_err());
    assert_eq!(copy(&mut hand.read_file("long"), &mut sink()).await.unwrap(), 3_388_895);
    for path in ["link", "dirlink/.f", "pipe", "d", "none", "/dev/zero"] {
        assert_has(&copy(&mut hand.read_file(path), &mut sink()).await.unwrap_err().to_string(), path);
    }
    let mut cut = hand.read_file("long");
    cut.read_u8().await.unwrap();
    rig.end().await;
    assert!(copy(&mut cut, &mut sink()).await.is_err());
}
