//! Running the shared statements on SQLite.

use rusqlite::{
    CachedStatement, Connection, ToSql,
    ffi::SQLITE_CONSTRAINT_UNIQUE,
    params_from_iter,
    types::{Assign, ValueRef},
};

use crate::{
    Error, Result,
    sql::{Db, Row, Value, Visit},
};

impl Db for Connection {
    fn run(&self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        Ok(prepare(self, sql)?.execute(params_from_iter(values)).map(drop)?)
    }

    fn run_if_unique(&self, sql: &str, values: &[Value<'_>]) -> Result<bool> {
        let code = |error: &rusqlite::Error| error.sqlite_error().map(|cause| cause.extended_code.get());
        match prepare(self, sql)?.execute(params_from_iter(values)) {
            Err(error) if code(&error) == Some(SQLITE_CONSTRAINT_UNIQUE) => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    fn query(&self, sql: &str, values: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        prepare(self, sql)?.query_and_then(params_from_iter(values), |row| visit(row))?.collect()
    }

    fn begin_reading(&self) -> Result<()> {
        self.run("BEGIN", &[])
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT", &[])
    }

    /// A failing disk makes SQLite give up the whole transaction.
    fn has_given_up(&self) -> bool {
        self.is_autocommit()
    }

    fn skip_copied_keys(&self) -> Result<()> {
        Ok(())
    }
}

/// The one writer has no need to lock rows.
fn prepare<'a>(db: &'a Connection, sql: &str) -> Result<CachedStatement<'a>> {
    Ok(db.prepare_cached(sql.rsplit_once(" FOR ").map_or(sql, |(unlocked, _)| unlocked))?)
}

impl Row for rusqlite::Row<'_> {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(column)? {
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Bytes(bytes),
            ValueRef::Null | ValueRef::Real(_) => Value::Null,
        })
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
            Self::Id(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(place)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
