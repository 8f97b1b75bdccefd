//! The sessions that work in someone's directory. The operator sees them, and steers those that are live. All else
//! is for the process that holds them.

use reinsman_protocol::{Event, Input, Place, Session};

use crate::{
    App,
    http::{Error, Result},
};

/// A grader's session is no one's to see.
pub(super) fn is_visible(app: &App, session: &Session) -> bool {
    match session.place {
        Place::Environment(_) => true,
        Place::Directory(_) | Place::DirectoryCopy(_) => app.tenant.is_operator(),
        Place::Copy { .. } => false,
    }
}

pub(super) fn check_served(session: &Session) -> Result<()> {
    if session.place.directory().is_none() {
        return Ok(());
    }
    let problem = format!(
        "{} works in a directory, so the API only shows and steers it. To change it, use the command line there",
        session.id
    );
    Err(Error::bad_request(problem).coded(Some("session_in_directory")))
}

/// Refuses what no process would act on.
pub(crate) fn check_inputs(app: &App, session: &Session, inputs: &[Input]) -> Result<()> {
    let id = session.id;
    if !app.sessions.is_live(session) {
        let problem = match session.place {
            Place::Directory(_) => format!(
                "{id} is not live: no process works on it now, and only one that its user starts has its \
                 secrets, hosts and tools. Nothing was sent. To go on: reinsman --resume {id}"
            ),
            Place::DirectoryCopy(_) => {
                format!("{id} is not live: the sprint or the eval that ran it has ended. Nothing was sent")
            }
            _ => format!("{id} is a server's session. Nothing was sent: send to it through that server"),
        };
        return Err(Error::bad_request(problem).coded(Some("session_not_live")));
    }
    let steers = |event: &Event| {
        matches!(
            event,
            Event::UserMessage { .. }
                | Event::UserInterrupt { .. }
                | Event::UserToolConfirmation { .. }
                | Event::UserCustomToolResult { .. }
                | Event::UserCompact
                | Event::UserResume
        )
    };
    match inputs.iter().find(|input| session.place.directory().is_some() && !steers(&input.event)) {
        Some(input) => Err(Error::bad_request(format!(
            "{id} works in a directory, so it takes messages, interrupts and answers to calls, but no {}",
            input.event.kind()
        ))),
        None => Ok(()),
    }
}
