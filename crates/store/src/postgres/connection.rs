//! Running the shared statements on PostgreSQL. Those whose results are not needed go out without waiting,
//! so a commit costs a round trip for each thing that it reads, however much it writes.

use std::{cell::RefCell, collections::HashMap, error::Error as StdError, pin::pin, sync::Arc};

use bytes::BytesMut;
use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use tokio::runtime::Handle;
use tokio_postgres::{
    Client, RowStream, Statement,
    error::SqlState,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use crate::{
    Error, Result,
    sql::{Db, Row, Value, Visit},
};

const MOST_UNANSWERED: usize = 256;
const MOST_PREPARED: usize = 256;

type Answer = Result<RowStream, tokio_postgres::Error>;

/// Its methods block.
pub(super) struct Connection {
    client: Arc<Client>,
    runtime: Handle,
    prepared: RefCell<HashMap<String, Statement>>,
    unanswered: RefCell<Vec<BoxFuture<'static, Answer>>>,
    /// What ended the transaction. Nothing more is sent after it.
    failure: RefCell<Option<Failure>>,
}

struct Failure {
    error: Error,
    may_pass: bool,
}

impl Connection {
    pub(super) fn new(client: Client, runtime: Handle) -> Self {
        Self {
            client: Arc::new(client),
            runtime,
            prepared: Default::default(),
            unanswered: Default::default(),
            failure: Default::default(),
        }
    }

    /// Whether the transaction failed in a way that another attempt may not.
    pub(super) fn may_retry(&self) -> bool {
        self.failure.borrow().as_ref().is_some_and(|failure| failure.may_pass)
    }

    /// Waits for all that was sent.
    pub(super) fn settle(&self) -> Result<()> {
        if let Some(failure) = &*self.failure.borrow() {
            return Err(failure.error.clone());
        }
        let answers = async {
            for answer in self.unanswered.take() {
                answer.await?.try_for_each(async |_| Ok(())).await?;
            }
            Ok(())
        };
        self.runtime.block_on(answers).map_err(|error| self.give_up(error))
    }

    fn send(&self, sql: &str, values: &[Value<'_>]) -> Result<BoxFuture<'static, Answer>> {
        if self.has_given_up() || self.unanswered.borrow().len() >= MOST_UNANSWERED {
            self.settle()?;
        }
        let client = self.client.clone();
        let statement = self.prepare(sql)?;
        let values = Vec::from_iter(values.iter().map(Parameter::from));
        let mut answer = async move { client.query_raw(&statement, values).await }.boxed();
        // The first poll is what sends it, which keeps statements in order.
        Ok(match answer.as_mut().now_or_never() {
            Some(answer) => std::future::ready(answer).boxed(),
            None => answer,
        })
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        let mut prepared = self.prepared.borrow_mut();
        if let Some(statement) = prepared.get(sql) {
            return Ok(statement.clone());
        }
        self.settle()?;
        let statement = self.runtime.block_on(self.client.prepare(&translate(sql)));
        let statement = statement.map_err(|error| self.give_up(error))?;
        if prepared.len() == MOST_PREPARED {
            prepared.clear();
        }
        prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// The inner error is the statement's own, after which the transaction can go back to a savepoint.
    fn ask(
        &self,
        sql: &str,
        values: &[Value<'_>],
        visit: Visit<'_>,
    ) -> Result<Result<(), tokio_postgres::Error>> {
        let answer = self.send(sql, values)?;
        self.settle()?;
        let failed = |error| if may_pass(&error) { Err(self.give_up(error)) } else { Ok(Err(error)) };
        let mut rows = pin!(match self.runtime.block_on(answer) {
            Ok(rows) => rows,
            Err(error) => return failed(error),
        });
        loop {
            match self.runtime.block_on(rows.try_next()) {
                Ok(Some(row)) => visit(&row)?,
                Ok(None) => return Ok(Ok(())),
                Err(error) => return failed(error),
            }
        }
    }

    fn give_up(&self, error: tokio_postgres::Error) -> Error {
        let may_pass = may_pass(&error);
        let error = Error::from(error);
        self.failure.replace(Some(Failure { error: error.clone(), may_pass }));
        error
    }
}

impl Db for Connection {
    fn run(&self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        let answer = self.send(sql, values)?;
        self.unanswered.borrow_mut().push(answer);
        Ok(())
    }

    fn run_if_unique(&self, sql: &str, values: &[Value<'_>]) -> Result<bool> {
        match self.ask(sql, values, &mut |_| Ok(()))? {
            Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => Ok(false),
            Err(error) if error.code() == Some(&SqlState::PROGRAM_LIMIT_EXCEEDED) => {
                Err(Error::Unstorable("its name is too long".into()))
            }
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    fn query(&self, sql: &str, values: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        Ok(self.ask(sql, values, visit)??)
    }

    fn begin_reading(&self) -> Result<()> {
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY", &[])
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT", &[]).and_then(|()| self.settle())
    }

    fn has_given_up(&self) -> bool {
        self.failure.borrow().is_some()
    }

    fn skip_copied_keys(&self) -> Result<()> {
        self.run("SELECT setval(pg_get_serial_sequence('sessions', 'key'), max(key)) FROM sessions", &[])
    }
}

/// A lost connection, a deadlock, a shutdown, a transaction that stalled, or a primary that has stepped down.
fn may_pass(error: &tokio_postgres::Error) -> bool {
    const CODES: [&str; 5] = ["08", "40", "57P", "25P03", "25006"];
    error.code().is_none_or(|state| CODES.iter().any(|start| state.code().starts_with(start)))
}

fn translate(sql: &str) -> String {
    let mut words = sql.split_whitespace();
    let mut translated = String::new();
    let mut count = 0;
    while let Some(word) = words.next() {
        if word == "INDEXED" {
            words.nth(1);
            continue;
        }
        let mut pieces = word.split('?');
        translated.extend([" "].into_iter().chain(pieces.next()));
        for piece in pieces {
            count += 1;
            let is_numbered = piece.starts_with(|first: char| first.is_ascii_digit());
            translated += &if is_numbered { format!("${piece}") } else { format!("${count}{piece}") };
        }
    }
    translated
}

/// `TEXT` and `BYTEA` are the same on the wire.
#[derive(Debug)]
enum Parameter {
    Null,
    Integer(i64),
    Bytes(Vec<u8>),
}

impl From<&Value<'_>> for Parameter {
    fn from(value: &Value<'_>) -> Self {
        match *value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Text(text) => Self::Bytes(text.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
            Value::Id(bytes) => Self::Bytes(bytes.into()),
        }
    }
}

type Conversion<T> = Result<T, Box<dyn StdError + Sync + Send>>;

impl ToSql for Parameter {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Conversion<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) if *wanted == Type::BOOL => (*number != 0).to_sql(wanted, out),
            Self::Integer(number) => number.to_sql_checked(wanted, out),
            Self::Bytes(bytes) => bytes.to_sql(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Value<'a> {
    fn from_sql(found: &Type, raw: &'a [u8]) -> Conversion<Self> {
        Ok(match *found {
            Type::BOOL => bool::from_sql(found, raw)?.into(),
            Type::INT8 => i64::from_sql(found, raw)?.into(),
            _ => Self::Bytes(raw),
        })
    }

    fn from_sql_null(_: &Type) -> Conversion<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Row for tokio_postgres::Row {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        Ok(self.try_get(column)?)
    }
}
