//! Each session's [`Headline`], with the words by which a search finds it.

use reinsman_protocol::{Entry, Headline, HeadlineChange, IdleReason, Session, SessionId};

use super::{Db, Row, Value, db::Statement, log::Key, values};
use crate::{
    Result, SessionFilter,
    query::{name_words, searchable},
};

const FILLED_AT_ONCE: usize = 256;

/// The values of the column `idle_reason`.
const REASON_NAMES: [(&str, IdleReason); 4] = [
    ("requires_action", IdleReason::RequiresAction),
    ("paused", IdleReason::Paused),
    ("budget_reached", IdleReason::BudgetReached),
    ("retries_exhausted", IdleReason::RetriesExhausted),
];

fn reason_name(reason: IdleReason) -> &'static str {
    REASON_NAMES.iter().find(|(_, named)| *named == reason).expect("every reason has a name").0
}

/// From `first_message` in this column, and `idle_reason` in the next.
pub(super) fn read(row: &dyn Row, column: usize) -> Result<Headline> {
    let (message, reason) = (row.lossy(column)?, row.lossy(column + 1)?);
    Ok(Headline {
        first_message: (!message.is_empty()).then(|| message.into_owned()),
        idle_reason: REASON_NAMES.iter().find(|(name, _)| *name == reason).map(|(_, reason)| *reason),
    })
}

/// Makes the row of a session, or brings it up to a new definition.
pub(super) fn define(db: &dyn Db, key: Key, session: &Session) -> Result<()> {
    put(db, key, session, &Headline::default())
}

/// A row that exists keeps its own headline.
fn put(db: &dyn Db, key: Key, session: &Session, headline: &Headline) -> Result<()> {
    let sql = "INSERT INTO headlines VALUES (?, ?, ?, ?, ?, ?)
               ON CONFLICT (key) DO UPDATE SET name_words = excluded.name_words";
    let environment = session.place.environment().map(|id| id.to_string());
    let reason = headline.idle_reason.map(reason_name);
    let message = headline.first_message.as_deref();
    let words = message.map(searchable);
    db.run(sql, values![key.0, environment.as_ref(), reason, &name_words(session), words.as_ref(), message])
}

/// A row that stays as it is is not written.
pub(super) fn apply(db: &dyn Db, key: Key, change: &HeadlineChange) -> Result<()> {
    match change {
        HeadlineChange::Asked(text) => {
            let sql = "UPDATE headlines SET first_message = ?, message_words = ?
                       WHERE key = ? AND first_message IS NULL";
            db.run(sql, values![text, &searchable(text), key.0])
        }
        HeadlineChange::Stopped(reason) => {
            let sql =
                "UPDATE headlines SET idle_reason = ?1 WHERE key = ?2 AND idle_reason IS DISTINCT FROM ?1";
            db.run(sql, values![reason.map(reason_name), key.0])
        }
    }
}

/// For a session whose log was written before it had a row here.
pub(super) fn catch_up(db: &dyn Db, key: Key) -> Result<()> {
    let sql = format!("SELECT {} FROM definitions WHERE key = ?", deciding_entries());
    let changes = db.first(&sql, values![key.0], |row| changes_in(row, 0))?.unwrap_or_default();
    changes.iter().try_for_each(|change| apply(db, key, change))
}

/// Gives a row to each session that an older version made. It must be called in a transaction.
pub(crate) fn fill_missing(db: &dyn Db) -> Result<()> {
    // Counting takes far less time than finding out which.
    let any = "SELECT (SELECT count(*) FROM definitions) > (SELECT count(*) FROM headlines)";
    if !Statement::new(any, &[]).found(db, |row| row.get::<bool>(0))? {
        return Ok(());
    }
    let sql = format!(
        "SELECT key, id, body, {} FROM definitions JOIN sessions USING (key)
         WHERE key > ? AND NOT EXISTS (SELECT 1 FROM headlines WHERE headlines.key = definitions.key)
         ORDER BY key LIMIT ? FOR KEY SHARE OF definitions",
        deciding_entries()
    );
    let mut last = Key(0);
    loop {
        let found = db.all(&sql, values![last.0, FILLED_AT_ONCE], |row| {
            let session = row.decode::<Session>(2)?.ok().zip(row.get::<SessionId>(1).ok());
            Ok((
                Key(row.get(0)?),
                session.map(|(session, id)| Session { id, ..session }),
                changes_in(row, 3)?,
            ))
        })?;
        for (key, session, changes) in &found {
            // A damaged session is listed without one.
            if let Some(session) = session {
                let mut headline = Headline::default();
                changes.iter().for_each(|change| headline.apply(change.clone()));
                put(db, *key, session, &headline)?;
            }
            last = *key;
        }
        if found.len() < FILLED_AT_ONCE {
            return Ok(());
        }
    }
}

/// Two columns for a row of `definitions`: the first entry that asks, and the last that stops.
fn deciding_entries() -> String {
    let entry = |kinds: [&str; 2], order| {
        format!(
            "(SELECT entries.body FROM entries
              WHERE slot >= (definitions.key << 32) AND slot < ((definitions.key + 1) << 32) AND type IN ('{}')
              ORDER BY slot {order} LIMIT 1)",
            kinds.join("', '")
        )
    };
    format!("{}, {}", entry(HeadlineChange::ASKING, "ASC"), entry(HeadlineChange::STOPPING, "DESC"))
}

fn changes_in(row: &dyn Row, first: usize) -> Result<Vec<HeadlineChange>> {
    let entries =
        [row.decode_with(first, Entry::from_stored)?, row.decode_with(first + 1, Entry::from_stored)?];
    Ok(entries.iter().flatten().filter_map(|entry| HeadlineChange::of(&entry.event)).collect())
}

/// A [`SessionFilter`] as conditions on this table.
pub(super) struct Conditions {
    environment: Option<String>,
    reasons: Vec<Value<'static>>,
    patterns: Vec<String>,
}

impl Conditions {
    /// `None` if the table need not be read.
    pub(super) fn of(filter: &SessionFilter) -> Option<Self> {
        let pattern =
            |word: &String| format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let environment = filter.environment.map(|id| id.to_string());
        let reasons = Vec::from_iter(filter.idle_reasons.iter().map(|it| Value::from(reason_name(*it))));
        let patterns = Vec::from_iter(filter.words().iter().map(pattern));
        let is_needed = environment.is_some() || !reasons.is_empty() || !patterns.is_empty();
        is_needed.then_some(Self { environment, reasons, patterns })
    }

    pub(super) fn add_to<'a>(&'a self, statement: Statement<'a>) -> Statement<'a> {
        const HAS_WORD: &str = "AND (name_words LIKE ? ESCAPE '!' OR message_words LIKE ? ESCAPE '!')";
        let statement = statement
            .then("AND headlines.key = sessions.key", &[])
            .and("environment = ?", self.environment.as_ref())
            .among("idle_reason", &self.reasons);
        self.patterns.iter().fold(statement, |statement, it| statement.then(HAS_WORD, values![it, it]))
    }
}
