//! Bringing a session's files to a machine that lacks them: another node, or one set up from a backup.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
};

use reinsman_harness::FileLocation;
use reinsman_history::latest_files;
use reinsman_protocol::{Move, Place, Session, SessionId, Unrestored};
use reinsman_sandbox::{Hand, Sandboxes};
use reinsman_store::{Error, Result};

use super::{Live, restored};

/// It stands in a session's directory while the files there are incomplete.
const ARRIVING: &str = "arriving";

impl Live {
    /// `find_hand` is awaited only where a sandbox may be reached from more than one node.
    pub(super) async fn arrive(
        &self,
        session: &Session,
        last: &FileLocation,
        find_hand: impl Future<Output = Option<Hand>>,
    ) -> Result<Option<Move>> {
        let services = &self.services;
        let dir = self.services.sandboxes.session_dir(session.id);
        if !can_move(session) {
            return Ok(None);
        }
        let node = services.node.as_ref().map(|node| node.id().to_owned());
        let is_foreign = last.node.is_some() && node.is_some() && last.node != node;
        let is_missing = !has_files(&services.sandboxes, session.id);
        let is_outdated = node.is_some() && last.is_rewound;
        let had_files = last.has_snapshot || last.unsaved_calls > 0;
        if !(had_files && (is_foreign || is_missing || is_outdated)) {
            return Ok((node.is_some() && node != last.node).then_some(Move { node, loss: None }));
        }
        if is_foreign {
            // They are from before the session last went away.
            self.give_up_copy(session.id).await.map_err(|error| unavailable(&error))?;
        }
        if is_foreign && !services.sandboxes.backend().is_local() && last.hand.is_some() {
            // Any other hand was left here before the session last went away, and has old files.
            if let Some(hand) = Box::pin(find_hand).await.filter(|hand| Some(hand.id()) == last.hand)
                && hand.pull_work().await.is_ok()
            {
                services.node.iter().for_each(|node| node.mark(session.id));
                return Ok(Some(Move { node, loss: None }));
            }
        }
        if is_foreign {
            services.sandboxes.discard(session.id).await.map_err(|error| unavailable(&error))?;
        } else {
            self.end_sandboxes(session.id).await;
        }
        let begin = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            fs::write(dir.join(ARRIVING), "")?;
            fs::create_dir_all(self.workspace(session))
        };
        begin().map_err(|error: io::Error| unavailable(&error))?;
        services.node.iter().for_each(|node| node.mark(session.id));
        let loss = self.bring_back(session, last).await?;
        fs::remove_file(dir.join(ARRIVING)).map_err(|error| unavailable(&error))?;
        let warning = restored::take_warning(&*services.store, session.id).await?;
        let loss = loss.into_iter().chain(warning).reduce(|loss, warning| format!("{loss}. Also, {warning}"));
        let loss = loss.map(|loss| format!("the session has moved to another machine, and {loss}"));
        Ok((node.is_some() || loss.is_some()).then_some(Move { node, loss }))
    }

    /// A snapshot of files that are on another machine would be of nothing.
    pub(super) async fn check_is_here(&self, session: &Session) -> io::Result<()> {
        if session.self_hosted.is_some() {
            return Err(io::Error::other("the files of a self-hosted session are with its worker"));
        }
        let Some(node) = &self.services.node else { return Ok(()) };
        let stored = self.services.store.session(session.id).await.map_err(io::Error::other)?;
        match stored.and_then(|stored| stored.summary.home) {
            Some(home) if home != node.id() => {
                Err(io::Error::other("another node has yet to snapshot the files; try again"))
            }
            _ => Ok(()),
        }
    }

    /// Says what could not be brought back. A store that cannot be reached is an error, and is waited for.
    async fn bring_back(&self, session: &Session, last: &FileLocation) -> Result<Option<String>> {
        let Some((files, is_late)) = latest_files(&*self.services.store, session.id).await? else {
            return Ok(Some("its files are gone: it had no snapshot".into()));
        };
        self.services.snapshot_store().fetch(&files).await?;
        let restored = self.restore_files(session, &files, None).await;
        Ok(
            match (
                restored.map(|left| Unrestored::summary(&left)),
                if is_late { 0 } else { last.unsaved_calls },
            ) {
                (Ok(Some(left)), _) => Some(format!("not all its files came along: {left}")),
                (Err(why), _) => Some(format!("its files were not restored: {why}")),
                (Ok(_), 0) => None,
                (Ok(_), 1) => Some("what the last finished command or edit changed in files is lost".into()),
                (Ok(_), calls) => {
                    Some(format!("what the last {calls} commands or edits changed in files is lost"))
                }
            },
        )
    }
}

/// Whether this machine has a whole copy of a served session's files, though maybe an old one.
pub(super) fn has_files(sandboxes: &Sandboxes, session: SessionId) -> bool {
    sandboxes.all_of(session).any(|sandbox| sandboxes.session_dir(sandbox).join("workspace").exists())
        && !sandboxes.session_dir(session).join(ARRIVING).exists()
}

/// Someone's directory is on one machine only.
pub(super) fn can_move(session: &Session) -> bool {
    matches!(session.place, Place::Environment(_) | Place::Copy { .. })
}

fn unavailable(error: &dyn std::error::Error) -> Error {
    Error::Unavailable(format!("the session's files cannot be brought here: {error}"))
}
