//! Making and upgrading the tables.

use super::server::Server;
use crate::{
    Error, Result,
    sql::{Db, fill_missing_headlines},
};

/// A database at version N has had the first N. A released migration is never edited.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/0001_start.sql"), include_str!("migrations/0002_headlines.sql")];

/// Nodes that start together take turns. The lock's number is "reinsman" in ASCII.
const PRELUDE: &str = "SELECT pg_advisory_xact_lock(x'7265696e736d616e'::BIGINT);
                       CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)";

pub(super) fn migrate(server: &Server) -> Result<()> {
    change_tables(server)?;
    let db = server.connect()?;
    db.run("BEGIN", &[])?;
    fill_missing_headlines(&db)?;
    db.commit()
}

fn change_tables(server: &Server) -> Result<()> {
    server.runtime().block_on(async {
        let mut client = server.client(|_| {}).await?;
        let transaction = client.transaction().await?;
        let encoding: String = transaction.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            return Err(Error::Unavailable(format!(
                "the database's encoding is {encoding}; make one in UTF8"
            )));
        }
        transaction.batch_execute(PRELUDE).await?;
        let version = transaction.query("SELECT version FROM migrations", &[]).await?.len();
        let missing =
            MIGRATIONS.get(version..).ok_or_else(|| Error::newer_schema(version, MIGRATIONS.len()))?;
        for migration in missing {
            transaction.batch_execute(migration).await?;
            transaction.batch_execute("INSERT INTO migrations SELECT count(*) + 1 FROM migrations").await?;
        }
        Ok(transaction.commit().await?)
    })
}
