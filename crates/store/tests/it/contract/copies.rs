use reinsman_store::{Blobs, Error, Record, SessionQuery};

use super::Site;
use crate::*;

/// More rows, and more bytes, than one step erases.
fn long_log(session: SessionId) -> Vec<Arc<Entry>> {
    let text = |position| "x".repeat(if position % 500 == 0 { 600_000 } else { 1 });
    Vec::from_iter((1..2600).map(|position| Arc::new(said(session, position, &text(position)))))
}

async fn stage(store: &dyn Store, session: SessionId, entries: &[Arc<Entry>]) -> Result<()> {
    store.commit(vec![Write::StageEntries { session, entries: entries.to_vec() }]).await
}

fn copy(session: &Session, entries: &[Arc<Entry>]) -> Write {
    Write::CopySession {
        session: Box::new(session.clone()),
        entries: entries.to_vec(),
        summary: Summary::default(),
    }
}

async fn listed(store: &dyn Store) -> usize {
    let query = SessionQuery { include_archived: true, include_directories: true, ..SessionQuery::default() };
    store.sessions(query).await.unwrap().len()
}

#[tokio::test]
async fn a_staged_log_appears_whole_with_the_last_transaction_or_not_at_all() {
    let site = Site::new();
    let all = &*site.connect();
    let store = &*all.within(&"team".parse().unwrap());
    let session = session();
    let log = long_log(session.id);
    for part in log[..2000].chunks(700) {
        stage(store, session.id, part).await.unwrap();
        create(all).await;
    }
    assert!(matches!(stage(store, session.id, &log[2001..]).await, Err(Error::Stale)));
    let note = Write::Insert(Record::new("note", "n", &0).under(session.id));
    let last = copy(&session, &log[2000..]);
    assert!(store.commit(vec![last.clone(), note.clone(), note.clone()]).await.is_err());
    all.erase_leftovers().await.unwrap();
    site.connect().erase_leftovers().await.unwrap();
    assert_eq!((all.session(session.id).await.unwrap(), listed(all).await), (None, 3));
    assert_eq!(store.bytes_used().await.unwrap(), 0);

    store.commit(vec![last, note]).await.unwrap();
    store.commit(vec![Write::DiscardStaged(session.id)]).await.unwrap();
    let mut read = Vec::new();
    store.scan(session.id, 0..u64::MAX, |entry| read.push(Arc::new(entry))).await.unwrap();
    assert!(matches!(&read[0].event, Event::SessionCreated { session: first } if **first == session));
    assert!(read[1..] == log);
    assert_eq!((listed(store).await, site.count("sessions")), (1, 4));
    assert!(store.bytes_used().await.unwrap() > 3_000_000);
}

#[tokio::test]
async fn what_a_dead_process_staged_is_erased_and_never_backed_up() {
    let site = Site::new();
    let store = site.open();
    let session = session();
    let log = long_log(session.id);
    stage(&store, session.id, &log[..2500]).await.unwrap();
    let other = Site::new();
    store.copy_into(&other.open(), Blobs::new(site.0.path()), Blobs::new(other.0.path())).await.unwrap();
    assert_eq!(["sessions", "entries"].map(|table| other.count(table)), [0, 0]);
    drop(store);

    let store = &*site.connect();
    let kept = create(store).await;
    store.erase_leftovers().await.unwrap();
    assert_eq!(["sessions", "entries"].map(|table| site.count(table)), [1, 1]);
    assert_eq!(store.slice(kept, 0, 9).await.unwrap().len(), 1);
    assert!(matches!(store.commit(vec![copy(&session, &log[2500..])]).await, Err(Error::Stale)));
}

#[tokio::test]
async fn a_long_log_is_erased_whether_it_is_discarded_or_deleted() {
    let site = Site::new();
    let store = &*site.connect();
    let [discarded, deleted] = [session(), session()];
    stage(store, discarded.id, &long_log(discarded.id)).await.unwrap();
    store.commit(vec![copy(&deleted, &long_log(deleted.id))]).await.unwrap();
    enqueue(store, deleted.id, &Input::new(Event::UserInterrupt { session_thread_id: None })).await.unwrap();
    store.commit(vec![Write::DiscardStaged(discarded.id), Write::DeleteSession(deleted.id)]).await.unwrap();
    assert_eq!(["sessions", "definitions", "entries", "inputs"].map(|table| site.count(table)), [0; 4]);
}

#[tokio::test]
async fn a_deletion_that_is_cut_short_shows_nothing_and_is_finished_later() {
    let site = Site::new();
    let store = site.connect();
    let session = session();
    store.commit(vec![copy(&session, &long_log(session.id))]).await.unwrap();
    futures::FutureExt::now_or_never(store.commit(vec![Write::DeleteSession(session.id)]));
    drop(store);
    assert!(site.count("entries") > 1000, "one transaction erased it all");

    let store = &*site.connect();
    assert_eq!((store.session(session.id).await.unwrap(), listed(store).await), (None, 0));
    assert_eq!(store.slice(create(store).await, 0, u64::MAX).await.unwrap().len(), 1);
    store.erase_leftovers().await.unwrap();
    assert_eq!(["sessions", "entries"].map(|table| site.count(table)), [1, 1]);
}
