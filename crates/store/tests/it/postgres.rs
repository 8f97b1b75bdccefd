//! What is particular to a database that is reached over a network. The tests start a server of their own.

#[expect(clippy::duplicate_mod)]
#[path = "contract.rs"]
mod contract;

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex},
    thread,
    time::Duration,
};

use reinsman_store::{Blobs, Error, News, Record, RecordQuery, SqlStore};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UnixStream},
    sync::watch,
};

use crate::*;

/// Its directory, and a shell that ends it when this process closes the shell's input.
static SERVER: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let dir = TempDir::new().unwrap().keep();
    let script = r#"("$0" "$1" -h '' -c fsync=off -c max_connections=300 || echo failed) 2>&1 & read -r _
                    kill -QUIT "$(head -n 1 "$1/data/postmaster.pid")"; wait; rm -r "$1""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres")]).arg(&dir);
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut log = BufReader::new(shell.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut said = Vec::new();
    let is_ready = log.by_ref().take_while(|line| line != "failed").any(|line| {
        said.push(line.clone());
        line.contains("ready to accept connections")
    });
    assert!(is_ready, "PostgreSQL did not start: {said:#?}");
    thread::spawn(|| log.count());
    (dir, shell)
});

/// An empty database, and a directory for blobs.
struct Site(TempDir, String);

impl Site {
    fn new() -> Self {
        let name = format!("test_{}", fastrand::u64(..));
        block_on(async {
            let (client, connection) =
                tokio_postgres::connect(&url("postgres"), tokio_postgres::NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute(&format!("CREATE DATABASE {name}")).await
        })
        .unwrap();
        Self(TempDir::new().unwrap(), name)
    }

    fn open(&self) -> SqlStore {
        block_on(SqlStore::connect(&url(&self.1), Duration::from_secs(60))).unwrap()
    }

    fn execute(&self, sql: &str) {
        block_on(async { self.client().await.batch_execute(sql).await.unwrap() });
    }

    fn count(&self, table: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {table}");
        block_on(async { self.client().await.query_one(&sql, &[]).await.unwrap().get(0) })
    }

    async fn client(&self) -> tokio_postgres::Client {
        let (client, connection) =
            tokio_postgres::connect(&url(&self.1), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    fn connect(&self) -> Box<dyn Store> {
        Box::new(self.open())
    }

    /// A store whose connections stall while `is_up` is false, and are cut after a request whenever `cuts` says so.
    async fn over_a_bad_network(
        &self,
        lease: Duration,
        is_up: watch::Receiver<bool>,
        cuts: impl FnMut() -> bool + Send + 'static,
    ) -> SqlStore {
        let (listener, cuts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(cuts)));
        let url = format!("postgres://postgres@{}/{}", listener.local_addr().unwrap(), self.1);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (cuts, mut is_up) = (cuts.clone(), is_up.clone());
                client.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    let mut server = UnixStream::connect(SERVER.0.join(".s.PGSQL.5432")).await.unwrap();
                    let ((mut requests, mut back), (mut answers, mut forth)) =
                        (client.split(), server.split());
                    let forward = async {
                        let mut request = [0; 8192];
                        while let Ok(length @ 1..) = requests.read(&mut request).await {
                            is_up.wait_for(|is_up| *is_up).await.ok();
                            if forth.write_all(&request[..length]).await.is_err() || cuts.lock().unwrap()() {
                                break;
                            }
                        }
                    };
                    tokio::select! { () = forward => {}, _ = tokio::io::copy(&mut answers, &mut back) => {} }
                });
            }
        });
        loop {
            if let Ok(store) = SqlStore::connect(&url, lease).await {
                return store;
            }
        }
    }
}

fn url(database: &str) -> String {
    format!("postgres:///{database}?user=postgres&host={}", SERVER.0.display())
}

fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::scope(|scope| scope.spawn(|| runtime().block_on(work)).join().unwrap())
}

#[test]
fn first_starts_may_race() {
    let site = Site::new();
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| block_on(leased(&*site.connect()))))));
}

#[tokio::test]
async fn news_names_the_session_that_changed() {
    let site = Site::new();
    let (store, other) = (site.connect(), site.connect());
    let mut news = store.news();
    let (_own, theirs) = (create(&*store).await, create(&*other).await);
    loop {
        match news.recv().await.unwrap() {
            News::Unknown => {}
            item => break assert_eq!(item, News::Session(theirs)),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_takes_effect_once_wherever_its_connection_is_cut() {
    let (site, mut dice) = (Site::new(), fastrand::Rng::with_seed(3));
    let cuts = move || dice.u8(..30) == 0;
    let store = site.over_a_bad_network(Duration::from_secs(60), watch::channel(true).1, cuts).await;
    let (id, inputs) = (create(&store).await, Vec::from_iter((0..100).map(|n| message(&n.to_string()))));
    for input in &inputs {
        enqueue(&store, id, input).await.unwrap();
    }
    assert_eq!(store.queued(id).await.unwrap(), inputs);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_cut_off_hears_of_it_and_is_fenced() {
    let (site, (network, is_up)) = (Site::new(), watch::channel(true));
    let (store, other) =
        (site.over_a_bad_network(Duration::from_secs(1), is_up, || false).await, site.connect());
    let (mut news, lease) = (store.news(), leased(&store).await);
    network.send_replace(false);
    while news.recv().await.unwrap() != News::LeasesLapsed {}
    while other.acquire(lease.session).await.unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    network.send_replace(true);
    assert!(matches!(append(&store, lease, &[], Status::Idle).await, Err(Error::Fenced)));
}

#[tokio::test]
async fn a_store_is_copied_from_either_engine_to_the_other() {
    let (first, middle, last) = (sqlite::Site::new(), Site::new(), sqlite::Site::new());
    let blobs = |dir: &TempDir| Blobs::new(dir.path());
    let (source, between, target) = (first.open(), middle.open(), last.open());
    let team = source.within(&"team".parse().unwrap());
    let (lease, blob) = (leased(&*team).await, blobs(&first.0).put(&b"content"[..], 99).await.unwrap());
    let (id, body) = (lease.session, serde_json::json!({ "blob": blob, "text": "\0é" }));
    append(&source, lease, &[said(id, 1, "a\0b")], Status::Running).await.unwrap();
    enqueue(&source, id, &message("later")).await.unwrap();
    source
        .commit(vec![Write::Insert(Record::new("note", "n\0", &body).under(id).keyed("k\0"))])
        .await
        .unwrap();

    assert_eq!(source.copy_into(&between, blobs(&first.0), blobs(&middle.0)).await.unwrap(), []);
    assert_eq!(between.copy_into(&target, blobs(&middle.0), blobs(&last.0)).await.unwrap(), []);
    let content = async |store: &dyn Store| {
        let notes = store.records(RecordQuery { kind: "note", ..RecordQuery::default() }).await.unwrap();
        let (log, queue) = (store.slice(id, 0, 9).await.unwrap(), store.queued(id).await.unwrap());
        (store.session(id).await.unwrap(), log, queue, notes)
    };
    for copy in [&between as &dyn Store, &target] {
        assert_eq!(content(copy).await, content(&source).await);
        assert_eq!(copy.unfinished().await.unwrap(), [id]);
        create(copy).await;
    }
    assert_eq!(std::fs::read(blobs(&last.0).file(blob.id).await.unwrap()).unwrap(), b"content");
    let again = source.copy_into(&between, blobs(&first.0), blobs(&middle.0)).await;
    assert!(again.unwrap_err().to_string().contains("not empty"));
}
