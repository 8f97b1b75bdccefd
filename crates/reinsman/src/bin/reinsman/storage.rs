//! Where an installation keeps its records and its blobs: in the data directory, or at the URLs of a cluster.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use reinsman::Error;
use reinsman_store::{Blobs, SqlStore, SqliteStore};

pub(crate) const USUAL_LEASE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct DatabaseUrl {
    /// The PostgreSQL database of a cluster, in place of the data directory's own.
    #[arg(long, global = true, env = "REINSMAN_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub(crate) database_url: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct BlobUrl {
    /// Where files and snapshots are kept for all nodes: s3://BUCKET/PREFIX or file:///DIRECTORY.
    #[arg(long, env = "REINSMAN_BLOB_URL", value_name = "URL")]
    pub(crate) blob_url: Option<String>,
}

impl DatabaseUrl {
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub(crate) async fn open(&self, data_dir: &Path, lease: Duration) -> Result<SqlStore> {
        match &self.database_url {
            None => Ok(SqliteStore::open(data_dir)?),
            #[cfg(feature = "postgres")]
            Some(url) => SqlStore::connect(url, lease).await.map_err(blame("--database-url")),
            #[cfg(not(feature = "postgres"))]
            Some(_) => {
                bail!(Error::Invalid("--database-url needs a build with the feature `postgres`".into()))
            }
        }
    }

    /// Says when it makes a store, since the directory may be mistyped.
    pub(crate) async fn open_or_begin(&self, data_dir: &Path) -> Result<SqlStore> {
        if self.database_url.is_none() && !SqliteStore::exists(data_dir) {
            crate::terminal::note(format!(
                "{} held no reinsman data, so this begins a new store.",
                data_dir.display()
            ));
        }
        self.open(data_dir, USUAL_LEASE).await
    }

    /// For a command that would do nothing useful to a store that it has just made.
    pub(crate) async fn open_existing(&self, data_dir: &Path) -> Result<SqlStore> {
        if self.database_url.is_none() && !SqliteStore::exists(data_dir) {
            bail!(Error::Invalid(format!(
                "{} holds no reinsman data; name another with --data-dir",
                data_dir.display()
            )));
        }
        self.open(data_dir, USUAL_LEASE).await
    }
}

impl BlobUrl {
    pub(crate) async fn open(&self, data_dir: &Path) -> Result<Blobs> {
        match &self.blob_url {
            None => Ok(Blobs::new(data_dir)),
            #[cfg(feature = "s3")]
            Some(url) => Blobs::at_url(data_dir, url).await.map_err(blame("--blob-url")),
            #[cfg(not(feature = "s3"))]
            Some(_) => bail!(Error::Invalid("--blob-url needs a build with the feature `s3`".into())),
        }
    }
}

#[cfg(any(feature = "postgres", feature = "s3"))]
fn blame(flag: &str) -> impl Fn(reinsman_store::Error) -> anyhow::Error {
    move |error| match error {
        reinsman_store::Error::InvalidUrl(why) => Error::Invalid(format!("{flag}: {why}")).into(),
        other => anyhow::Error::new(other).context(format!("cannot use {flag}")),
    }
}
