use futures::{FutureExt, future::join_all};
use reinsman_protocol::{CallDetail, Permission, Refusal, ThreadId, ToolUse};
use reinsman_store::{Error, EventQuery, Order, Page, Record};
use serde_json::json;

use super::Site;
use crate::*;

#[tokio::test]
async fn a_log_starts_with_its_definition_and_reads_back_by_position() {
    let site = Site::new();
    let store = site.connect();
    let (lease, neighbour) = (leased(&*store).await, create(&*store).await);
    let id = lease.session;
    let entries = [said(id, 1, "één\0"), said(id, 2, "二"), said(id, 3, "three")];
    append(&*store, lease, &entries, Status::Idle).await.unwrap();
    drop(store);

    let store = site.connect();
    let log = store.slice(id, 0, u64::MAX).await.unwrap();
    assert!(matches!(&log[0].event, Event::SessionCreated { session } if session.id == id));
    assert_eq!(log[1..], entries);
    assert_eq!(store.slice(id, 2, 3).await.unwrap(), entries[1..2]);
    assert_eq!(store.slice(id, 1 << 32, u64::MAX).await.unwrap(), []);
    assert_eq!(store.position_of(id, entries[1].id).await.unwrap(), Some(2));
    assert_eq!(store.position_of(neighbour, entries[1].id).await.unwrap(), None);
    assert_eq!(store.session(id).await.unwrap().unwrap().length, 4);
}

#[tokio::test]
async fn a_scan_visits_exactly_its_range_in_order() {
    let site = Site::new();
    let store: &dyn Store = &*site.connect();
    let lease = leased(store).await;
    let entries = Vec::from_iter((1..2048).map(|position| said(lease.session, position, "x")));
    append(store, lease, &entries, Status::Idle).await.unwrap();
    for range in [0..u64::MAX, 0..0, 1..513, 7..1600, 500..9000, 2048..u64::MAX, u64::MAX - 1..u64::MAX] {
        let mut seen = Vec::new();
        store.scan(lease.session, range.clone(), |entry| seen.push(entry.position)).await.unwrap();
        assert_eq!(seen, Vec::from_iter(range.start..range.end.min(2048)), "{range:?}");
    }
}

#[tokio::test]
async fn entries_are_picked_by_kind_whether_or_not_they_are_public() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let id = lease.session;
    let entries = Vec::from_iter(
        (1..8).map(|at| if at % 2 == 0 { entry(id, at, Event::Recovered) } else { said(id, at, "x") }),
    );
    append(store, lease, &entries, Status::Idle).await.unwrap();
    let picked = store.entries_of_kinds(id, &["harness.recovered", "web.used"], 3, 1).await.unwrap();
    assert_eq!(picked, entries[3..4]);
}

#[tokio::test]
async fn a_session_is_not_dated_by_a_clock_that_was_far_ahead() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let tomorrow = Timestamp::now() + std::time::Duration::from_hours(24);
    let entries =
        [Entry { processed_at: tomorrow, ..said(lease.session, 1, "x") }, said(lease.session, 2, "x")];
    for entry in entries.chunks(1) {
        append(store, lease, entry, Status::Idle).await.unwrap();
    }
    assert_eq!(store.session(lease.session).await.unwrap().unwrap().updated_at, entries[1].processed_at);
}

#[tokio::test]
async fn a_reader_is_given_few_large_entries_at_a_time() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let (id, large) = (lease.session, "x".repeat(300_000));
    let entries = [said(id, 1, "small"), said(id, 2, &large), said(id, 3, &large), said(id, 4, "small")];
    append(store, lease, &entries, Status::Idle).await.unwrap();
    for (from, count, may_have_more) in [(1, 2, true), (3, 1, true), (4, 1, false), (5, 0, false)] {
        let expected = entries[from - 1..][..count].to_vec();
        assert!(store.slice_from(id, from as u64).await.unwrap() == (expected, may_have_more), "from {from}");
    }
}

#[tokio::test]
async fn an_append_that_leaves_a_gap_or_overlaps_is_refused() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    for positions in [[0, 1], [2, 3], [1, 3]] {
        let entries = positions.map(|position| said(lease.session, position, "x"));
        assert!(matches!(append(store, lease, &entries, Status::Idle).await, Err(Error::Stale)));
    }
}

#[tokio::test]
async fn an_input_waits_until_an_entry_takes_its_id() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let (id, first, second) = (lease.session, message("first"), message("second"));
    enqueue(store, id, &first).await.unwrap();
    enqueue(store, id, &second).await.unwrap();
    assert_eq!(store.queued(id).await.unwrap(), [first.clone(), second.clone()]);

    append(store, lease, &[Entry { id: first.id, ..entry(id, 1, first.event) }], Status::Idle).await.unwrap();
    assert_eq!(store.queued(id).await.unwrap(), [second]);
    assert_eq!(store.session(id).await.unwrap().unwrap().status, Status::Running);
}

#[tokio::test]
async fn a_refused_commit_leaves_nothing_and_spares_its_group() {
    let site = Site::new();
    let store = &*site.connect();
    let id = create(store).await;
    let commits = (0..40).map(|n| {
        let session = if n % 2 == 0 { id } else { SessionId::random() };
        let inputs = vec![message("hello")];
        store.commit(vec![Write::Insert(Record::new("note", n, &n)), Write::Enqueue { session, inputs }])
    });
    for (n, outcome) in join_all(commits).await.into_iter().enumerate() {
        assert_eq!(outcome.is_ok(), n % 2 == 0);
        assert_eq!(store.record("note", &n.to_string()).await.unwrap().is_some(), n % 2 == 0);
    }
    assert_eq!(store.queued(id).await.unwrap().len(), 20);
}

#[tokio::test]
async fn a_commit_goes_ahead_when_its_caller_is_gone() {
    let site = Site::new();
    let store = site.connect();
    let id = create(&*store).await;
    enqueue(&*store, id, &message("hello")).now_or_never();
    drop(store);
    assert_eq!(site.connect().queued(id).await.unwrap().len(), 1);
}

#[tokio::test]
async fn whatever_is_accepted_can_be_read_back() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let mut kept = Vec::new();
    for depth in 120..135 {
        let nested = (0..depth).fold(json!(0.1 + 0.2), |inner, _| json!([inner]));
        let call = Event::AgentToolUse(ToolUse {
            name: "bash".into(),
            mcp_server_name: None,
            input: [("deep".to_owned(), nested)].into_iter().collect(),
            evaluated_permission: Permission::Allow,
            evaluation: None,
            raw: CallDetail::default(),
        });
        let entries = [entry(lease.session, kept.len() as u64 + 1, call)];
        match append(store, lease, &entries, Status::Idle).await {
            Ok(()) => kept.extend(entries),
            Err(error) => assert!(matches!(error, Error::Unstorable(_)), "{error}"),
        }
    }
    assert!((1..15).contains(&kept.len()));
    assert_eq!(store.slice(lease.session, 1, u64::MAX).await.unwrap(), kept);
}

#[tokio::test]
async fn events_are_filtered_by_audience_thread_type_and_time() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let (id, child) = (lease.session, ThreadId::random());
    let mut entries = [
        said(id, 1, "a"),
        entry(id, 2, Event::Recovered),
        Entry { thread_id: child, ..said(id, 3, "b") },
        entry(id, 4, Event::SessionRunning),
        said(id, 5, "c"),
    ];
    entries.iter_mut().for_each(|entry| entry.processed_at = Timestamp::from_micros(entry.position as i64));
    append(store, lease, &entries, Status::Running).await.unwrap();
    enqueue(store, id, &message("later")).await.unwrap();

    let found = async |thread, types: &[&str], page| {
        let types = types.iter().map(ToString::to_string).collect();
        let (entries, inputs) = store.events(EventQuery { session: id, thread, types, page }).await.unwrap();
        (entries.iter().map(|entry| entry.position).collect::<Vec<_>>(), inputs.len())
    };
    let (all, four) = (Page::default, Some(Timestamp::from_micros(4)));
    assert_eq!(found(None, &[], all()).await, (vec![1, 4, 5], 1));
    assert_eq!(found(Some(child), &[], all()).await, (vec![3], 0));
    assert_eq!(found(None, &["agent.message", "harness.recovered", "\0"], all()).await, (vec![1, 5], 0));
    assert_eq!(found(None, &[], Page { after: Some(1), limit: 1, ..all() }).await.0, [4]);
    assert_eq!(found(None, &[], Page { after: Some(5), order: Order::NewestFirst, ..all() }).await.0, [4, 1]);
    assert_eq!(found(None, &[], Page { since: four, until: four, ..all() }).await.0, [4]);
}

#[tokio::test]
async fn a_session_is_archived_or_deleted_only_at_rest() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let (id, at) = (lease.session, Timestamp::now());
    store.commit(vec![Write::Insert(Record::new("note", "n", &0).under(id))]).await.unwrap();
    append(store, lease, &[], Status::Rescheduling).await.unwrap();
    for write in [Write::ArchiveSession { session: id, at }, Write::DeleteSession(id)] {
        assert!(matches!(store.commit(vec![write]).await, Err(Error::Refused(Refusal::Running))));
    }

    append(store, lease, &[said(id, 1, "done")], Status::Idle).await.unwrap();
    store.commit(vec![Write::ArchiveSession { session: id, at }]).await.unwrap();
    let stored = store.session(id).await.unwrap().unwrap();
    assert_eq!((stored.status, stored.archived_at), (Status::Terminated, Some(at)));
    assert!(matches!(enqueue(store, id, &message("hi")).await, Err(Error::Refused(Refusal::Terminated))));

    store.commit(vec![Write::DeleteSession(id)]).await.unwrap();
    assert_eq!(store.slice(id, 0, 9).await.unwrap(), []);
    assert_eq!(store.record("note", "n").await.unwrap(), None);
    assert_eq!(store.slice(create(store).await, 0, 9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_definition_is_replaced_only_at_the_revision_read() {
    let site = Site::new();
    let store = &*site.connect();
    let mut session = store.session(create(store).await).await.unwrap().unwrap().session;
    session.title = Some("renamed".into());
    let update = Write::UpdateSession { session: Box::new(session.clone()), revision: 0 };
    store.commit(vec![update.clone()]).await.unwrap();
    assert!(matches!(store.commit(vec![update]).await, Err(Error::Stale)));
    assert_eq!(store.session(session.id).await.unwrap().unwrap().session, session);
}
