//! Blobs in an S3 bucket, or in a directory that all nodes have mounted.

use std::{io, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    buffered::BufWriter,
    local::LocalFileSystem,
    path::Path as Key,
    prefix::PrefixStore,
};
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;
use url::Url;

use super::{BlobId, Blobs, Content, Remote};
use crate::{Error, Result, disk};

struct Bucket(Arc<dyn ObjectStore>);

impl Blobs {
    /// The blobs at a `file://` or `s3://` URL, which has been tried by the time that this returns. S3 is
    /// reached as the `AWS_…` variables say.
    pub async fn at_url(data_dir: &Path, url: &str) -> Result<Self> {
        let bucket = Bucket::at(url).map_err(|why| Error::InvalidUrl(format!("the blob URL {why}")))?;
        let probe = BlobId::random();
        bucket.0.put(&key(probe), Default::default()).await.map_err(|error| unavailable(&error))?;
        bucket.remove(probe).await?;
        Ok(Self { remote: Some(Arc::new(bucket)), ..Self::new(data_dir) })
    }
}

impl Bucket {
    fn at(url: &str) -> Result<Self, String> {
        let unusable = |error: &dyn std::error::Error| format!("cannot be used: {error}");
        let url = Url::parse(url).ok().filter(|url| url.query().is_none() && url.username().is_empty());
        match url.as_ref().map(|url| (url, url.scheme(), url.host_str())) {
            Some((url, "file", None)) if let Ok(dir) = url.to_file_path() => {
                disk::make_dir(&dir).map_err(|error| unusable(&error))?;
                let files = LocalFileSystem::new_with_prefix(dir).map_err(|error| unusable(&error))?;
                Ok(Self(Arc::new(files.with_fsync(true))))
            }
            Some((url, "s3", Some(bucket))) => {
                // This fails only if the program has chosen a provider already.
                #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
                let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
                let endpoint = endpoints.iter().find_map(|setting| builder.get_config_value(setting));
                let s3 =
                    builder.with_allow_http(endpoint.is_some_and(|it| it.starts_with("http://"))).build();
                let prefix = Key::from_url_path(url.path()).map_err(|error| unusable(&error))?;
                Ok(Self(Arc::new(PrefixStore::new(s3.map_err(|error| unusable(&error))?, prefix))))
            }
            _ => Err("must be file:///DIRECTORY or s3://BUCKET/PREFIX".into()),
        }
    }
}

#[async_trait]
impl Remote for Bucket {
    async fn put(&self, id: BlobId, file: &Path) -> Result<()> {
        let mut upload = BufWriter::new(self.0.clone(), key(id)).with_max_concurrency(2);
        let copy = async { tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut upload).await };
        if let Err(error) = copy.await {
            upload.abort().await.ok();
            return Err(unavailable(&error));
        }
        upload.shutdown().await.map_err(|error| unavailable(&error))
    }

    async fn open(&self, id: BlobId) -> Result<Content> {
        let chunks = self.0.get(&key(id)).await?.into_stream();
        Ok(Box::new(StreamReader::new(chunks.map_err(io::Error::other))))
    }

    async fn copy(&self, from: BlobId, to: BlobId) -> Result<()> {
        Ok(self.0.copy(&key(from), &key(to)).await?)
    }

    async fn remove(&self, id: BlobId) -> Result<()> {
        Ok(self.0.delete(&key(id)).await?)
    }
}

fn key(id: BlobId) -> Key {
    Key::from(id.to_string())
}

fn unavailable(error: &dyn std::error::Error) -> Error {
    Error::Unavailable(format!("blobs: {error}"))
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::NotFound,
            other => unavailable(&other),
        }
    }
}
