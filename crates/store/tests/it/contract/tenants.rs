use futures::future::join_all;
use reinsman_store::{Error, Record, RecordQuery, SessionQuery, TenantLimits, TenantName};

use super::Site;
use crate::*;

fn named(name: &str) -> TenantName {
    name.parse().unwrap()
}

#[tokio::test]
async fn a_workspace_can_neither_see_nor_change_another() {
    let site = Site::new();
    let all = site.connect();
    let (red, blue) = (&*all.within(&named("red")), &*all.within(&named("blue")).within(&named("red")));
    let (id, note) = (create(red).await, Record::new("note", "n", &"red").keyed("k"));
    red.commit(vec![Write::Insert(note.clone())]).await.unwrap();

    let notes = |key| RecordQuery { kind: "note", key, ..RecordQuery::default() };
    assert_eq!(blue.session(id).await.unwrap(), None);
    assert_eq!(blue.slice(id, 0, 9).await.unwrap(), []);
    assert_eq!(blue.progress(vec![id]).await.unwrap(), []);
    assert_eq!(blue.sessions(SessionQuery::default()).await.unwrap(), []);
    assert_eq!(blue.record("note", "n").await.unwrap(), None);
    assert_eq!(blue.records(notes(None)).await.unwrap(), []);
    assert_eq!(blue.records(notes(Some("k".into()))).await.unwrap(), []);
    assert_eq!(blue.records_by_key("note", "a".into().."z".into(), 9).await.unwrap(), []);
    assert_eq!(blue.bytes_used().await.unwrap(), 0);
    assert!(matches!(blue.acquire(id).await, Err(Error::NotFound)));
    for write in [
        Write::Enqueue { session: id, inputs: vec![message("hello")] },
        Write::DeleteSession(id),
        Write::Replace(red.record("note", "n").await.unwrap().unwrap()),
        Write::Remove { kind: "note", id: "n".into() },
        Write::Insert(Record::new("note", "child", &0).under("n")),
        Write::Insert(Record::new("note", "child", &0).under(id)),
    ] {
        assert!(matches!(blue.commit(vec![write]).await, Err(Error::NotFound)));
    }

    // Ids and keys are a tenant's own.
    blue.commit(vec![Write::Insert(note.with_body(&"blue"))]).await.unwrap();
    assert_eq!(all.records(notes(None)).await.unwrap().len(), 2);
    let before = Timestamp::from_micros(i64::MAX);
    blue.commit(vec![Write::Expire { kind: "note", before }]).await.unwrap();
    assert_eq!(all.record("note", "n").await.unwrap().unwrap().body, "red");
    assert_eq!(all.sessions(SessionQuery::default()).await.unwrap()[0].tenant, named("red"));
}

#[tokio::test]
async fn what_is_written_for_all_joins_the_workspace_of_what_it_belongs_to() {
    let site = Site::new();
    let (all, environment) = (site.connect(), EnvironmentId::random());
    let red = all.within(&named("red"));
    red.commit(vec![Write::Insert(Record::new("environment", environment, &0))]).await.unwrap();
    let served = Session { place: Place::Environment(environment), ..session() };
    let copy = Session { place: Place::offline_copy(served.id), ..session() };
    let (id, note) = (copy.id, Record::new("note", "n", &0).under(copy.id));
    let [served, copy] = [served, copy].map(Box::new).map(Write::CreateSession);
    all.commit(vec![served, copy, Write::Insert(note)]).await.unwrap();
    assert!(red.session(id).await.unwrap().is_some() && red.record("note", "n").await.unwrap().is_some());
    assert_eq!(red.bytes_used().await.unwrap(), all.bytes_used().await.unwrap());
}

#[tokio::test]
async fn no_more_sessions_run_than_the_limit_even_across_processes() {
    let site = Site::new();
    let stores = [site.connect(), site.connect()].map(|store| store.within(&named("red")));
    let limits = TenantLimits { running_sessions: 3.try_into().ok(), ..TenantLimits::default() };
    let record = Record::new(TenantLimits::KIND, TenantLimits::KIND, &limits);
    stores[0].commit(vec![Write::Insert(record)]).await.unwrap();
    let sessions = join_all((0..12).map(|_| create(&*stores[0]))).await;
    let starts = sessions.iter().zip(stores.iter().cycle());
    let outcomes =
        join_all(starts.map(async |(&id, store)| enqueue(&**store, id, &message("go")).await)).await;
    assert_eq!(
        outcomes
            .iter()
            .filter(|it| matches!(
                it,
                Err(Error::Refused(reinsman_protocol::Refusal::TooManyRunning { limit: 3, .. }))
            ))
            .count(),
        9
    );
    let running = sessions[outcomes.iter().position(Result::is_ok).unwrap()];
    enqueue(&*stores[1], running, &message("and this")).await.unwrap();
}
