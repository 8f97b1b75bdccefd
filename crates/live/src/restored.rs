//! A turn that a backup caught under way has gone on since, in ways that its log does not show.

use futures::TryStreamExt;
use reinsman_protocol::{SessionId, Status, Timestamp};
use reinsman_store::{Kind, Record, Result, SessionQuery, Store, Write};

const UNFINISHED: Kind = "unfinished_at_backup";

/// Marks such sessions in a backup's store.
pub async fn note_unfinished(backup: &dyn Store) -> Result<()> {
    let mut sessions = backup.walk_sessions(SessionQuery::default());
    while let Some(stored) = sessions.try_next().await? {
        let id = stored.session.id;
        if stored.status == Status::Running && backup.record(UNFINISHED, &id.to_string()).await?.is_none() {
            backup
                .commit(vec![Write::Insert(Record::new(UNFINISHED, id, &Timestamp::now()).under(id))])
                .await?;
        }
    }
    Ok(())
}

/// What the model and the client are told, once, so that the work of the lost time is not done blindly again.
pub(crate) async fn take_warning(store: &dyn Store, session: SessionId) -> Result<Option<String>> {
    let Some(record) = store.record(UNFINISHED, &session.to_string()).await? else { return Ok(None) };
    store.commit(vec![Write::Remove { kind: UNFINISHED, id: record.id.clone() }]).await?;
    Ok(record.parse_or_skip::<Timestamp>().map(|at| {
        format!(
            "it is from a backup that was taken in mid-turn, at {at}. What it did after that is not shown here: \
             check before repeating anything that has an effect outside the sandbox"
        )
    }))
}
