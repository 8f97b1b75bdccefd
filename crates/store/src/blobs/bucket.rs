//! Blobs in an S3 bucket, or in a directory that all nodes have mounted.

use std::{env, io, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use object_store::{
    ClientConfigKey, GetOptions, GetRange, ObjectStore, ObjectStoreExt,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    buffered::BufWriter,
    local::LocalFileSystem,
    path::Path as Key,
    prefix::PrefixStore,
};
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_util::io::StreamReader;
use url::Url;

use super::{BlobId, Blobs, Content, Remote};
use crate::{Error, Result, disk};

/// How long a download may bring nothing before it is asked for again, and how often in a row.
const STALL: Duration = Duration::from_secs(30);
const MOST_FAILURES: usize = 3;

/// An upload goes in parts of 10 MiB, two at a time, so this is enough at 12 kB/s.
const LONG_REQUEST: &str = "30min";
const SMALL_BYTES: u64 = 256 << 10;

struct Bucket {
    /// Gives a request 30 seconds.
    quick: Arc<dyn ObjectStore>,
    /// For requests whose time grows with a blob.
    patient: Arc<dyn ObjectStore>,
}

impl Blobs {
    /// The blobs at a `file://` or `s3://` URL, which has been tried by the time that this returns. S3 is
    /// reached as the `AWS_…` variables say.
    pub async fn at_url(data_dir: &Path, url: &str) -> Result<Self> {
        let bucket = Bucket::at(url).map_err(|why| Error::InvalidUrl(format!("the blob URL {why}")))?;
        bucket.probe().await.map_err(|error| unavailable(&error))?;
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
                let files = Arc::new(files.with_fsync(true));
                Ok(Self { quick: files.clone(), patient: files })
            }
            Some((url, "s3", Some(bucket))) => {
                // This fails only if the program has chosen a provider already.
                #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                // Each delete is of one key, and not every vendor has the bulk request.
                let builder =
                    AmazonS3Builder::from_env().with_bucket_name(bucket).with_disable_bulk_delete(true);
                if env::var_os("AWS_PROFILE").is_some_and(|name| !name.is_empty())
                    && builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none()
                {
                    return Err(
                        "cannot be used with AWS_PROFILE, since no profile is read. Unset it, or set the \
                                variables that `aws configure export-credentials --format env` prints"
                            .into(),
                    );
                }
                let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
                let endpoint = endpoints.iter().find_map(|setting| builder.get_config_value(setting));
                let builder = builder.with_allow_http(endpoint.is_some_and(|it| it.starts_with("http://")));
                let quick = builder.clone().build().map_err(|error| unusable(&error))?;
                let patient =
                    builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), LONG_REQUEST);
                let patient = patient.with_credentials(quick.credentials().clone()).build();
                let prefix = Key::from_url_path(url.path()).map_err(|error| unusable(&error))?;
                Ok(Self {
                    quick: Arc::new(PrefixStore::new(quick, prefix.clone())),
                    patient: Arc::new(PrefixStore::new(patient.map_err(|error| unusable(&error))?, prefix)),
                })
            }
            _ => Err("must be file:///DIRECTORY or s3://BUCKET/PREFIX".into()),
        }
    }

    /// Writes, reads and deletes a blob. Returns its key, at which nothing is left.
    async fn probe(&self) -> object_store::Result<Key> {
        let key = key(BlobId::random());
        self.quick.put(&key, Default::default()).await?;
        let read = self.quick.head(&key).await;
        self.quick.delete(&key).await.and(read).and(Ok(key))
    }

    /// Without the right to list the bucket, S3 answers 403 for a missing key, as it does for a right that is lacking.
    async fn explain(&self, error: object_store::Error) -> Error {
        let is_denial = |error: &_| matches!(error, object_store::Error::PermissionDenied { .. });
        if is_denial(&error)
            && let Ok(missing) = self.probe().await
            && self.quick.head(&missing).await.is_err_and(|error| is_denial(&error))
        {
            return Error::NotFound;
        }
        error.into()
    }
}

#[async_trait]
impl Remote for Bucket {
    async fn put(&self, id: BlobId, file: &Path) -> Result<()> {
        let mut file = tokio::fs::File::open(file).await.map_err(|error| unavailable(&error))?;
        let is_small = file.metadata().await.is_ok_and(|found| found.len() <= SMALL_BYTES);
        let store = if is_small { &self.quick } else { &self.patient };
        let mut upload = BufWriter::new(store.clone(), key(id)).with_max_concurrency(2);
        if let Err(error) = tokio::io::copy(&mut file, &mut upload).await {
            upload.abort().await.ok();
            return Err(unavailable(&error));
        }
        upload.shutdown().await.map_err(|error| unavailable(&error))
    }

    async fn open(&self, id: BlobId) -> Result<Content> {
        let found = match timeout(STALL, self.patient.get(&key(id))).await {
            Ok(Ok(found)) => found,
            Ok(Err(error)) => return Err(self.explain(error).await),
            Err(stalled) => return Err(unavailable(&stalled)),
        };
        let (store, size) = (self.patient.clone(), found.meta.size);
        let download = Download { store, key: key(id), size, done: 0, chunks: Some(found.into_stream()) };
        Ok(Box::new(StreamReader::new(stream::try_unfold(download, Download::next).boxed())))
    }

    async fn copy(&self, from: BlobId, to: BlobId) -> Result<()> {
        match self.patient.copy(&key(from), &key(to)).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn remove(&self, id: BlobId) -> Result<()> {
        Ok(self.quick.delete(&key(id)).await?)
    }
}

/// Goes on from where it was cut off, for as long as it gets further. The client itself does so only for three minutes.
struct Download {
    store: Arc<dyn ObjectStore>,
    key: Key,
    size: u64,
    done: u64,
    chunks: Option<BoxStream<'static, object_store::Result<Bytes>>>,
}

impl Download {
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let mut failures = 0;
        while self.done < self.size {
            let error = match timeout(STALL, self.read()).await {
                Ok(Ok(chunk)) => {
                    self.done += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                Ok(Err(error)) => error,
                Err(stalled) => stalled.into(),
            };
            failures += 1;
            if failures > MOST_FAILURES {
                tracing::warn!(
                    "blobs: {} was cut off at {} of {} bytes: {error}",
                    self.key,
                    self.done,
                    self.size
                );
                return Err(error);
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> io::Result<Bytes> {
        let mut chunks = match self.chunks.take() {
            Some(chunks) => chunks,
            None => {
                let rest = GetOptions { range: Some(GetRange::Offset(self.done)), ..GetOptions::default() };
                self.store.get_opts(&self.key, rest).await.map_err(io::Error::other)?.into_stream()
            }
        };
        let chunk = chunks.next().await.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)?;
        self.chunks = Some(chunks);
        Ok(chunk)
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
