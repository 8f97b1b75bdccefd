use reinsman_store::{Error, Progress};

use super::Site;
use crate::*;

#[tokio::test]
async fn a_lease_is_held_until_it_is_released_or_its_owner_ends() {
    let site = Site::new();
    let (first, second) = (site.connect(), site.connect());
    let lease = leased(&*first).await;
    assert_eq!(second.acquire(lease.session).await.unwrap(), None);

    first.release(lease).await.unwrap();
    assert!(matches!(append(&*first, lease, &[], Status::Idle).await, Err(Error::Fenced)));
    let next = second.acquire(lease.session).await.unwrap().unwrap();
    assert_eq!(first.acquire(lease.session).await.unwrap(), None);

    let process = second.process();
    assert!(first.is_alive(&process).await.unwrap());
    drop(second);
    assert!(!first.is_alive(&process).await.unwrap());
    let last = first.acquire(lease.session).await.unwrap().unwrap();
    assert!(lease.token < next.token && next.token < last.token);
}

#[tokio::test]
async fn acquiring_again_fences_the_earlier_lease() {
    let site = Site::new();
    let store = &*site.connect();
    let old = leased(store).await;
    let new = store.acquire(old.session).await.unwrap().unwrap();
    let entries = [said(old.session, 1, "hello")];
    assert!(matches!(append(store, old, &entries, Status::Idle).await, Err(Error::Fenced)));
    store.release(old).await.unwrap();
    append(store, new, &entries, Status::Idle).await.unwrap();
}

#[tokio::test]
async fn unfinished_sessions_are_those_with_work_and_no_live_owner() {
    let site = Site::new();
    let (store, other) = (site.connect(), site.connect());
    let (_idle, queued, running) = (create(&*store).await, create(&*store).await, leased(&*other).await);
    let local = Session { place: Place::Directory("/project".into()), ..session() };
    store.commit(vec![Write::CreateSession(Box::new(local.clone()))]).await.unwrap();
    enqueue(&*store, local.id, &message("hello")).await.unwrap();
    enqueue(&*store, queued, &Input::new(Event::UserInterrupt { session_thread_id: None })).await.unwrap();
    append(&*other, running, &[], Status::Running).await.unwrap();
    assert_eq!(store.unfinished().await.unwrap(), [queued]);

    drop(other);
    assert_eq!(store.unfinished().await.unwrap(), [queued, running.session]);
    let lease = store.acquire(running.session).await.unwrap().unwrap();
    append(&*store, lease, &[], Status::Idle).await.unwrap();
    store.release(lease).await.unwrap();
    assert_eq!(store.unfinished().await.unwrap(), [queued]);
}

#[tokio::test]
async fn a_commit_elsewhere_is_noticed() {
    let site = Site::new();
    let (store, other) = (site.connect(), site.connect());
    let mut changes = store.changes_elsewhere();
    let id = create(&*other).await;
    changes.changed().await.unwrap();
    enqueue(&*other, id, &message("hello")).await.unwrap();
    let progress = store.progress(vec![SessionId::random(), id]).await.unwrap();
    assert_eq!(progress, [Progress { session: id, length: 1, has_queue: true }]);
}
