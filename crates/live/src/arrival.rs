//! Bringing a session's files to a machine that lacks them: another node, or one set up from a backup.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
};

use reinsman_harness::FileLocation;
use reinsman_protocol::{Move, Place, Session};
use reinsman_sandbox::Hand;
use reinsman_store::{Error, Result};

use super::Live;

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
        if is_foreign {
            // They are from before the session last went away.
            for extra in services.sandboxes.extras_of(session.id) {
                services.sandboxes.forget(extra).await.map_err(|error| unavailable(&error))?;
            }
        }
        let is_missing = !self.workspace(session).exists() || dir.join(ARRIVING).exists();
        let is_outdated = node.is_some() && last.is_rewound;
        let has_files = last.saved.is_some() || last.unsaved_calls > 0;
        if !(has_files && (is_foreign || is_missing || is_outdated)) {
            return Ok((node.is_some() && node != last.node).then_some(Move { node, loss: None }));
        }
        if is_foreign && !services.sandboxes.backend().is_local() && last.hand.is_some() {
            services.sandboxes.forget(session.id).await.map_err(|error| unavailable(&error))?;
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
            services.sandboxes.close(session.id).await;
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
        let Some(files) = &last.saved else {
            return Ok(Some("its files are gone: it had no snapshot".into()));
        };
        self.services.snapshot_store().fetch(files).await?;
        Ok(match (self.restore_files(session, files).await, last.unsaved_calls) {
            (Err(why), _) => Some(format!("its files were not restored: {why}")),
            (Ok(_), 0) => None,
            (Ok(_), 1) => Some("what the last finished command or edit changed in files is lost".into()),
            (Ok(_), calls) => {
                Some(format!("what the last {calls} commands or edits changed in files is lost"))
            }
        })
    }
}

/// Someone's directory is on one machine only.
pub(super) fn can_move(session: &Session) -> bool {
    matches!(session.place, Place::Environment(_) | Place::Copy { .. })
}

fn unavailable(error: &dyn std::error::Error) -> Error {
    Error::Unavailable(format!("the session's files cannot be brought here: {error}"))
}
