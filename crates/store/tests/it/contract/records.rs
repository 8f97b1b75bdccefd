use reinsman_store::{Blobs, Error, Order, Page, Record, RecordQuery};

use super::Site;
use crate::*;

fn note(id: &str, made: i64) -> Record {
    Record { created_at: Timestamp::from_micros(made), ..Record::new("note", id, &id) }
}

async fn insert(store: &dyn Store, records: impl IntoIterator<Item = Record>) -> Result<()> {
    store.commit(records.into_iter().map(Write::Insert).collect()).await
}

async fn ids(store: &dyn Store, query: RecordQuery) -> String {
    let records = store.records(RecordQuery { kind: "note", ..query }).await.unwrap();
    records.into_iter().map(|record| record.id).collect()
}

#[tokio::test]
async fn a_record_is_replaced_only_at_the_revision_read() {
    let site = Site::new();
    let store = &*site.connect();
    insert(store, [note("a", 0)]).await.unwrap();
    let changed = note("a", 0).with_body(&"changed");
    store.commit(vec![Write::Replace(changed.clone())]).await.unwrap();
    assert!(matches!(store.commit(vec![Write::Replace(changed.clone())]).await, Err(Error::Stale)));
    assert!(matches!(store.commit(vec![Write::Replace(note("b", 0))]).await, Err(Error::NotFound)));
    assert_eq!(store.record("note", "a").await.unwrap(), Some(Record { revision: 1, ..changed }));
}

#[tokio::test]
async fn a_key_is_unique_among_live_siblings() {
    let site = Site::new();
    let store = &*site.connect();
    let holder = note("a", 0).keyed("k");
    insert(store, [holder.clone(), note("b", 0).under("a").keyed("k")]).await.unwrap();
    for clash in [note("a", 0), note("c", 0).keyed("k"), note("c", 0).under("a").keyed("k")] {
        assert!(matches!(insert(store, [clash]).await, Err(Error::Duplicate("note"))));
    }
    store
        .commit(vec![Write::Replace(Record { archived_at: Some(Timestamp::now()), ..holder })])
        .await
        .unwrap();
    insert(store, [note("c", 0).keyed("k")]).await.unwrap();
}

#[tokio::test]
async fn a_record_goes_with_its_parent_and_cannot_come_after_it() {
    let site = Site::new();
    let store = &*site.connect();
    insert(store, [note("c", 0).under("b"), note("b", 0).under("a"), note("a", 0), note("d", 0)])
        .await
        .unwrap();
    store.commit(vec![Write::Remove { kind: "note", id: "a".into() }]).await.unwrap();
    assert!(matches!(insert(store, [note("e", 0).under("a")]).await, Err(Error::NotFound)));
    assert_eq!(ids(store, RecordQuery::default()).await, "d");
}

#[tokio::test]
async fn a_large_family_is_erased_in_steps_even_if_that_is_cut_short() {
    let site = Site::new();
    let store = site.connect();
    for parent in ["a", "b"] {
        let children = (0..600).map(|number| note(&format!("{parent}{number}"), number).under(parent));
        let others = [note(parent, 0), Record::new("alike", parent, &0).under(parent)];
        let grandchild = note(&format!("{parent}-grandchild"), 0).under(format!("{parent}599"));
        insert(&*store, others.into_iter().chain(children).chain([grandchild])).await.unwrap();
    }
    let removal = |id: &str| vec![Write::Remove { kind: "note", id: id.into() }];
    store.commit(removal("a")).await.unwrap();
    assert_eq!(site.count("records"), 603);

    futures::FutureExt::now_or_never(store.commit(removal("b")));
    drop(store);
    assert!((1..603).contains(&site.count("records")), "one transaction erased all or nothing");
    site.connect().erase_leftovers().await.unwrap();
    assert_eq!(site.count("records"), 0);
}

#[tokio::test]
async fn a_record_with_its_session_s_id_goes_alone() {
    let site = Site::new();
    let store = &*site.connect();
    let session = create(store).await;
    insert(store, [Record::new("other", session, &0).under(session), note("a", 0).under(session)])
        .await
        .unwrap();
    store.commit(vec![Write::Remove { kind: "other", id: session.to_string() }]).await.unwrap();
    assert_eq!(ids(store, RecordQuery::default()).await, "a");
}

#[tokio::test]
async fn records_are_filtered_paged_and_expired() {
    let site = Site::new();
    let store = &*site.connect();
    let archived = Record { archived_at: Some(Timestamp::now()), ..note("d", 3).keyed("k") };
    let records = [note("a", 1), note("b", 2).under("e"), note("c", 2).under("e").keyed("k"), archived];
    insert(store, records.into_iter().chain([note("e", 4), Record::new("other", "f", &0)])).await.unwrap();

    let (all, parent, key) = (RecordQuery::default, || Some("e".to_owned()), || Some("k".to_owned()));
    assert_eq!(ids(store, all()).await, "abce");
    assert_eq!(ids(store, RecordQuery { include_archived: true, ..all() }).await, "abcde");
    assert_eq!(ids(store, RecordQuery { parent: parent(), ..all() }).await, "bc");
    assert_eq!(ids(store, RecordQuery { key: key(), include_archived: true, ..all() }).await, "cd");
    assert_eq!(ids(store, RecordQuery { parent: parent(), key: key(), ..all() }).await, "c");
    let after = Some((Timestamp::from_micros(2), "c".to_owned()));
    let page = Page { order: Order::NewestFirst, after, limit: 1, ..Page::default() };
    assert_eq!(ids(store, RecordQuery { page, ..all() }).await, "b");

    store.commit(vec![Write::Expire { kind: "note", before: Timestamp::from_micros(3) }]).await.unwrap();
    assert_eq!(ids(store, RecordQuery { include_archived: true, ..all() }).await, "de");
}

#[tokio::test]
async fn any_text_can_be_a_name() {
    let site = Site::new();
    let store = &*site.connect();
    for text in ["a\0b", "a", "\\x00", "'; --", "$1 ? FOR UPDATE", "\u{feff}\r\n二\u{10ffff}", ""] {
        let record = note(text, 0).keyed(text);
        insert(store, [record.clone()]).await.unwrap();
        assert_eq!(store.record("note", text).await.unwrap(), Some(record));
        assert_eq!(ids(store, RecordQuery { key: Some(text.into()), ..RecordQuery::default() }).await, text);
    }
}

#[tokio::test]
async fn a_range_of_keys_comes_in_the_order_of_its_bytes() {
    let site = Site::new();
    let store = &*site.connect();
    let keys = ["é", "a/b", "B", "a", "a0", "a-"];
    insert(store, keys.map(|key| note(key, 0).keyed(key))).await.unwrap();
    let ids = async |from: &str, to: &str, limit| {
        let records = store.records_by_key("note", from.into()..to.into(), limit).await.unwrap();
        Vec::from_iter(records.into_iter().map(|record| record.id))
    };
    assert_eq!(ids("", "ü", usize::MAX).await, ["B", "a", "a-", "a/b", "a0", "é"]);
    assert_eq!(ids("a\0", "a0", 9).await, ["a-", "a/b"]);
    assert_eq!(ids("a", "z", 1).await, ["a"]);
}

#[tokio::test]
async fn a_blob_is_swept_once_its_last_record_has_given_it_up() {
    let site = Site::new();
    let (store, blobs) = (&*site.connect(), Blobs::new(site.0.path()));
    let (session, mut owners) = (create(store).await, Vec::new());
    for id in ["kept", "replaced", "orphaned"] {
        let blob = blobs.put(id.as_bytes(), 99).await.unwrap();
        owners.push((
            Record::new("note", id, &serde_json::json!({ "blob": blob })),
            blobs.file(blob.id).await.unwrap(),
        ));
    }
    let [kept, replaced, orphaned] = [0, 1, 2].map(|index| owners[index].0.clone());
    insert(store, [kept.clone(), replaced.clone(), orphaned.under(session)]).await.unwrap();
    insert(store, [Record { id: "sharer".into(), ..kept.clone() }]).await.unwrap();
    store.commit(vec![Write::Remove { kind: "note", id: "sharer".into() }]).await.unwrap();
    let changes =
        [Write::Replace(kept), Write::Replace(replaced.with_body(&())), Write::DeleteSession(session)];
    store.commit(changes.into()).await.unwrap();
    blobs.sweep(&*site.connect()).await.unwrap();
    assert_eq!(Vec::from_iter(owners.iter().map(|(_, path)| path.exists())), [true, false, false]);
}

#[tokio::test]
async fn many_records_are_read_by_id_at_once() {
    let site = Site::new();
    let store = site.connect();
    let records = [("note", "a"), ("note", "b"), ("other", "c")].map(|(kind, id)| Record::new(kind, id, &id));
    store.commit(records.clone().map(Write::Insert).into()).await.unwrap();
    let found = store.records_by_id("note", ["b", "c", "none"].map(String::from).into()).await.unwrap();
    assert_eq!(found, records[1..2]);
    assert_eq!(store.records_by_id("note", Vec::new()).await.unwrap(), []);
}
