//! A connection of either engine, and the few ways in which statements are run on it.
//!
//! Statements are written in the SQL that both speak, with `?` or `?N` for values. An engine drops what is
//! meant for the other: `INDEXED BY`, or a closing `FOR …` that locks rows.

use reinsman_protocol::Timestamp;

use crate::{Error, Order, Page, Result, TenantName};

/// The one tenant that a statement may touch, or `None` for all.
pub(crate) type Scope<'a> = Option<&'a TenantName>;

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<()>;

pub(crate) trait Db: Send {
    /// A statement whose result is not needed. It need not be waited for: if it fails, so does the transaction.
    fn run(&self, sql: &str, values: &[Value<'_>]) -> Result<()>;

    /// A statement that a unique index may refuse. Returns whether it was accepted; if not, the job must fail.
    fn run_if_unique(&self, sql: &str, values: &[Value<'_>]) -> Result<bool>;

    fn query(&self, sql: &str, values: &[Value<'_>], visit: Visit<'_>) -> Result<()>;

    /// Starts a transaction that reads the database as of one instant.
    fn begin_reading(&self) -> Result<()>;

    /// Returns once the transaction is on disk.
    fn commit(&self) -> Result<()>;

    /// Whether a failure has undone the whole transaction, and not just one statement.
    fn has_given_up(&self) -> bool;

    /// Makes new sessions take keys beyond those that were copied in.
    fn skip_copied_keys(&self) -> Result<()>;
}

pub(crate) trait Row {
    fn value(&self, column: usize) -> Result<Value<'_>>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    /// A boolean too.
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// An id's bits, kept as bytes in the order in which ids sort.
    Id([u8; 16]),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! conversions {
    ($($from:ty => $convert:expr;)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    i64 => Self::Integer;
    u64 => |number| Self::Integer(i64::try_from(number).unwrap_or(i64::MAX));
    usize => |number| Self::from(number as u64);
    u32 => |number| Self::Integer(i64::from(number));
    bool => |flag| Self::Integer(i64::from(flag));
    u128 => |bits| Self::Id(u128::to_be_bytes(bits));
    Timestamp => |time| Self::Integer(Timestamp::micros(time));
    &'a str => Self::Text;
    &'a String => |text| Self::Text(String::as_str(text));
    &'a TenantName => |name| Self::Text(TenantName::as_str(name));
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl dyn Db + '_ {
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        values: &[Value<'_>],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.query(sql, values, &mut |row| read(row).map(|item| found.push(item)))?;
        Ok(found)
    }

    /// For a statement that gives one row at most.
    pub(crate) fn first<T>(
        &self,
        sql: &str,
        values: &[Value<'_>],
        read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.into_iter().next())
    }
}

/// A statement whose conditions are added one at a time.
pub(super) struct Statement<'a> {
    sql: String,
    values: Vec<Value<'a>>,
}

impl<'a> Statement<'a> {
    pub(super) fn new(sql: impl Into<String>, values: &[Value<'a>]) -> Self {
        Self { sql: sql.into(), values: values.into() }
    }

    pub(super) fn then(mut self, sql: &str, values: &[Value<'a>]) -> Self {
        self.sql.extend([" ", sql]);
        self.values.extend(values);
        self
    }

    /// Adds `condition` if there is a value for it.
    pub(super) fn and(self, condition: &str, value: Option<impl Into<Value<'a>>>) -> Self {
        match value {
            Some(value) => self.then("AND", &[]).then(condition, &[value.into()]),
            None => self,
        }
    }

    pub(super) fn within(self, scope: Scope<'a>) -> Self {
        self.and("workspace = ?", scope)
    }

    /// Adds nothing if `choices` is empty.
    pub(super) fn among(self, column: &str, choices: &[Value<'a>]) -> Self {
        match choices.len() {
            0 => self,
            count => self.then(&format!("AND {column} IN ({})", vec!["?"; count].join(", ")), choices),
        }
    }

    /// Ends a query on `(created_at, id)`. The range of times starts where the page before ended.
    pub(super) fn page<Id>(self, page: &'a Page<(Timestamp, Id)>, id: impl Fn(&'a Id) -> Value<'a>) -> Self {
        let (since, until) = page.times();
        let statement = match (&page.after, page.order) {
            (None, _) => self.then("AND created_at BETWEEN ? AND ?", values![since, until]),
            (Some((at, last)), Order::OldestFirst) => self.then(
                "AND created_at BETWEEN ? AND ? AND (created_at <> ? OR id > ?)",
                values![since.max(*at), until, *at, id(last)],
            ),
            (Some((at, last)), Order::NewestFirst) => self.then(
                "AND created_at BETWEEN ? AND ? AND (created_at <> ? OR id < ?)",
                values![since, until.min(*at), *at, id(last)],
            ),
        };
        let order = page.order.sql();
        statement.then(&format!("ORDER BY created_at {order}, id {order} LIMIT ?"), values![page.limit])
    }

    pub(super) fn all<T>(&self, db: &dyn Db, read: impl FnMut(&dyn Row) -> Result<T>) -> Result<Vec<T>> {
        db.all(&self.sql, &self.values, read)
    }

    pub(super) fn first<T>(&self, db: &dyn Db, read: impl FnMut(&dyn Row) -> Result<T>) -> Result<Option<T>> {
        db.first(&self.sql, &self.values, read)
    }

    pub(super) fn found<T>(&self, db: &dyn Db, read: impl FnMut(&dyn Row) -> Result<T>) -> Result<T> {
        self.first(db, read)?.ok_or(Error::NotFound)
    }
}

impl Order {
    pub(super) fn sql(self) -> &'static str {
        match self {
            Self::OldestFirst => "ASC",
            Self::NewestFirst => "DESC",
        }
    }
}

impl<K> Page<K> {
    /// The earliest and the latest time, both included.
    pub(super) fn times(&self) -> (Timestamp, Timestamp) {
        let [first, last] = [i64::MIN, i64::MAX].map(Timestamp::from_micros);
        (self.since.unwrap_or(first), self.until.unwrap_or(last))
    }
}
