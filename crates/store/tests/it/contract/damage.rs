use std::collections::BTreeSet;

use reinsman_protocol::ToolOutput;
use reinsman_store::{Error, Record, RecordQuery, SessionQuery};

use super::Site;
use crate::*;

#[tokio::test]
async fn a_scan_names_each_damaged_entry_and_can_read_all_the_others() {
    const DAMAGES: [&str; 3] = [
        "UPDATE entries SET body = substr(body, 1, 20)",
        "UPDATE entries SET body = replace(body, '\"position\":', '\"position\":1')",
        "DELETE FROM entries",
    ];
    let site = Site::new();
    let store: &dyn Store = &*site.connect();
    let lease = leased(store).await;
    let id = lease.session;
    let mut dice = fastrand::Rng::with_seed(1);
    let mut text = || "x".repeat(if dice.u8(..200) == 0 { 400_000 } else { 1 });
    let entries = Vec::from_iter((1..2000).map(|position| said(id, position, &text())));
    append(store, lease, &entries, Status::Idle).await.unwrap();
    let damaged = BTreeSet::from_iter([511, 512, 1999].into_iter().chain((0..6).map(|_| dice.u64(1..2000))));
    for (position, damage) in damaged.iter().zip(DAMAGES.iter().cycle()) {
        site.execute(&format!("{damage} WHERE slot % 4294967296 = {position}"));
    }

    for &position in &damaged {
        let error = store.slice(id, position, position + 1).await.unwrap_err().to_string();
        assert!(error.contains(&format!("{id} is damaged at position {position}:")), "{error}");
    }
    assert!(matches!(store.scan(id, 0..u64::MAX, drop).await, Err(Error::Damaged(_))));
    let mut seen = Vec::new();
    let found = store.scan_past_damage(id, 0..u64::MAX, |entry| seen.push(entry.position)).await.unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|entry| entry.position)), Vec::from_iter(damaged.clone()));
    assert_eq!(seen, Vec::from_iter((0..2000).filter(|position| !damaged.contains(position))));
    store.commit(vec![Write::DeleteSession(id)]).await.unwrap();
}

#[tokio::test]
async fn a_session_with_any_damaged_row_is_listed_interrupted_and_deleted() {
    for damage in [
        "UPDATE definitions SET body = '{'",
        "DELETE FROM definitions",
        "UPDATE sessions SET summary = '[', budget = 'x'",
        "UPDATE inputs SET outline = ''",
        "UPDATE inputs SET body = ''",
        "UPDATE sessions SET has_queue = FALSE",
        "UPDATE inputs SET outline = '', body = ''",
    ] {
        let site = Site::new();
        let store = &*site.connect();
        let lease = leased(store).await;
        let id = lease.session;
        enqueue(store, id, &message("hello")).await.unwrap();
        site.execute(damage);
        let sound = create(store).await;
        let listed = store.sessions(SessionQuery::default()).await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| it.session.id)), [id, sound], "{damage}");

        enqueue(store, id, &Input::new(Event::UserInterrupt { session_thread_id: None })).await.unwrap();
        let queue = store.queued(id).await.unwrap();
        let is_lost = matches!(&queue[0].event, Event::SessionError { error } if error.fault.message.contains(&id.to_string()));
        assert_eq!(is_lost, damage.contains("body = ''"), "{damage}");
        let taken = (1..)
            .zip(queue)
            .map(|(position, input)| Entry { id: input.id, ..entry(id, position, input.event) });
        append(store, lease, &Vec::from_iter(taken), Status::Idle).await.unwrap();
        assert_eq!(store.queued(id).await.unwrap(), [], "{damage}");
        store.commit(vec![Write::DeleteSession(id)]).await.unwrap();
    }
}

#[tokio::test]
async fn what_stands_in_for_a_definition_says_so_and_is_never_stored() {
    let site = Site::new();
    let store = &*site.connect();
    let id = create(store).await;
    site.execute("UPDATE definitions SET body = '{}'");
    let session = Box::new(store.session(id).await.unwrap().unwrap().session);
    assert!(session.title.as_ref().unwrap().contains(&format!("{id} is damaged")));
    assert!(matches!(
        store.commit(vec![Write::UpdateSession { session, revision: 0 }]).await,
        Err(Error::Damaged(_))
    ));
}

#[tokio::test]
async fn a_damaged_summary_does_not_keep_a_result_from_its_call() {
    let site = Site::new();
    let store = &*site.connect();
    let id = create(store).await;
    site.execute("UPDATE sessions SET summary = ''");
    let output = ToolOutput::new(Vec::new(), false);
    let result = Input::new(Event::UserCustomToolResult { custom_tool_use_id: EventId::random(), output });
    enqueue(store, id, &result).await.unwrap();
    assert_eq!(store.unfinished().await.unwrap(), [id]);
}

#[tokio::test]
async fn a_damaged_record_fails_only_whoever_parses_it() {
    let site = Site::new();
    let store = &*site.connect();
    store.commit(["a", "b"].map(|id| Write::Insert(Record::new("note", id, &id))).into()).await.unwrap();
    site.execute("UPDATE records SET body = '\"a' WHERE body = '\"a\"'");
    let notes = store.records(RecordQuery { kind: "note", ..RecordQuery::default() }).await.unwrap();
    assert_eq!(
        notes[0].parse::<String>().unwrap_err().to_string(),
        "store: the note a is damaged: it is not JSON"
    );
    assert_eq!(Vec::from_iter(notes.iter().filter_map(Record::parse_or_skip::<String>)), ["b"]);
    store.commit(vec![Write::Remove { kind: "note", id: "a".into() }]).await.unwrap();
}

#[tokio::test]
async fn a_lease_mends_a_row_that_understates_its_log_and_its_queue() {
    let site = Site::new();
    let store = &*site.connect();
    let lease = leased(store).await;
    let id = lease.session;
    append(store, lease, &[said(id, 1, "one"), said(id, 2, "two")], Status::Idle).await.unwrap();
    let input = message("hello");
    enqueue(store, id, &input).await.unwrap();
    site.execute("UPDATE sessions SET length = 0, has_queue = FALSE");

    let lease = store.acquire(id).await.unwrap().unwrap();
    assert_eq!(store.session(id).await.unwrap().unwrap().length, 3);
    append(store, lease, &[Entry { id: input.id, ..entry(id, 3, input.event) }], Status::Idle).await.unwrap();
    assert_eq!(store.queued(id).await.unwrap(), []);
}

#[tokio::test]
async fn a_session_whose_id_is_damaged_keeps_no_other_from_being_finished() {
    let site = Site::new();
    let store = &*site.connect();
    enqueue(store, create(store).await, &message("hello")).await.unwrap();
    site.execute("UPDATE sessions SET id = substr(id, 1, 3)");
    let sound = create(store).await;
    enqueue(store, sound, &message("hello")).await.unwrap();
    assert_eq!(store.unfinished().await.unwrap(), [sound]);
}
