//! Downloads from Hugging Face. A file has its final name only once it is whole and checked.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use reinsman_protocol::{HttpAnswer, Lenient, ModelError, ModelErrorKind};
use reqwest::{Response, StatusCode, header};
use ring::digest::{Context, SHA256};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::is_gguf;
use crate::{
    Progress, Result, Settings,
    endpoint::parse_url,
    error::{rejected, sanitize, transient, wait},
    http::{self, Http, within},
    json,
};

const STALL: Option<Duration> = Some(Duration::from_secs(60));
const DEFAULT_QUANT: &str = "Q4_K_M";

pub(crate) struct Repository {
    /// `ORG/REPO`.
    name: String,
    wanted: Wanted,
}

enum Wanted {
    Default,
    Quant(String),
    File(String),
}

impl Repository {
    pub(super) fn parse(id: &str) -> Option<Self> {
        let (name, wanted) = match (id.split_once(':'), id.match_indices('/').nth(1)) {
            (Some((name, quant)), None) if is_plain_path(quant) => (name, Wanted::Quant(quant.into())),
            (None, Some((end, _))) if is_gguf(id) => (&id[..end], Wanted::File(id[end + 1..].into())),
            (None, None) if !is_gguf(id) => (id, Wanted::Default),
            _ => return None,
        };
        (name.contains('/') && is_plain_path(&id.replace(':', "/")))
            .then(|| Self { name: name.into(), wanted })
    }

    /// The model's file, or the first of its shards, if all of it is on disk.
    pub(super) fn downloaded(&self, settings: &Settings) -> Option<PathBuf> {
        let directory = self.directory(settings);
        let name = fs::read_to_string(self.pointer(&directory)).ok()?;
        Some(directory.join(name)).filter(|file| file.is_file())
    }

    fn directory(&self, settings: &Settings) -> PathBuf {
        settings.data_dir.join("models").join(&self.name)
    }

    /// It holds the name of the file that this choice led to, and is written last.
    fn pointer(&self, directory: &Path) -> PathBuf {
        directory.join(match &self.wanted {
            Wanted::Default => ".default".to_owned(),
            Wanted::Quant(choice) | Wanted::File(choice) => format!(".{}.choice", choice.replace('/', "--")),
        })
    }

    /// The model's file, or the first of its shards. What is on disk already needs no network.
    pub(super) async fn fetch(&self, http: &Http) -> Result<PathBuf> {
        if let Some(file) = self.downloaded(&http.settings) {
            return Ok(file);
        }
        self.download(http).await.map_err(|mut error| {
            error.message = format!(
                "cannot download {} from Hugging Face: {}. Try again, set HF_ENDPOINT to a mirror, name a GGUF \
                 file that you have (--model local//path/to/model.gguf), or set a provider's key such as \
                 ANTHROPIC_API_KEY",
                self.name,
                sanitize(&error.message, http.settings.var("HF_TOKEN")),
            );
            error
        })
    }

    async fn download(&self, http: &Http) -> Result<PathBuf> {
        let directory = &self.directory(&http.settings);
        let pointer = &self.pointer(directory);
        let hub =
            parse_url("HF_ENDPOINT", http.settings.var("HF_ENDPOINT").unwrap_or("https://huggingface.co"))?;
        let mut url = http::join(&hub, ["api", "models"].into_iter().chain(self.name.split('/')));
        url.set_query(Some("blobs=true"));
        // A hub that does not even answer is a machine that is offline, and retries would only delay the advice.
        let mut response = get(http, &hub, url, 0).await.map_err(|error| match error.answer {
            HttpAnswer::Status(_) => error,
            _ => rejected(error.message),
        })?;
        let listing = json::parse(&http::read_body(&mut response, 16 << 20, STALL).await)
            .ok_or_else(|| rejected("its list of files is not JSON"))?;
        let files = self.choose(listing["siblings"].items())?;

        let _lock = lock_directory(directory).await.map_err(|error| disk(directory, error))?;
        for file in &files {
            let path = self.name.split('/').chain(["resolve", listing["sha"].as_str().unwrap_or("main")]);
            let url = http::join(&hub, path.chain(file.name.split('/')));
            if !directory.join(file.name).is_file() {
                file.download(http, &hub, url, &directory.join(file.name)).await?;
            }
        }
        fs::write(pointer, files[0].name).map_err(|error| disk(pointer, error))?;
        Ok(directory.join(files[0].name))
    }

    /// One file, or all the shards of one, in order.
    fn choose<'a>(&self, listed: &'a [Value]) -> Result<Vec<Listed<'a>>> {
        let mut files: Vec<_> = listed.iter().filter_map(Listed::model).collect();
        files.sort_by_key(|file| (file.name.len(), file.name));
        let with_quant = |quant: &str| {
            let has = |word: &str| word.eq_ignore_ascii_case(quant);
            let ends = |name: &str| name.to_lowercase().ends_with(&format!("-{}", quant.to_lowercase()));
            files.iter().find(|file| file.name.split(['-', '.', '/']).any(has) || ends(file.stem()))
        };
        let chosen = match &self.wanted {
            Wanted::Default => with_quant(DEFAULT_QUANT).or(files.first()),
            Wanted::Quant(quant) => with_quant(quant),
            Wanted::File(name) => files.iter().find(|file| file.name == name),
        };
        let Some(stem) = chosen.map(Listed::stem) else {
            let names: Vec<_> = files.iter().map(|file| file.name).collect();
            let has = if names.is_empty() { "none at all".into() } else { names.join(", ") };
            return Err(rejected(format!("it has no such GGUF file (it has {has})")));
        };
        files.retain(|file| file.stem() == stem);
        Ok(files)
    }
}

struct Listed<'a> {
    name: &'a str,
    size: Option<u64>,
    sha256: Option<&'a str>,
}

impl<'a> Listed<'a> {
    fn model(entry: &'a Value) -> Option<Self> {
        let name = entry["rfilename"].as_str()?;
        let is_model =
            is_gguf(name) && is_plain_path(name) && !name.contains("mmproj") && !name.contains("imatrix");
        is_model.then(|| Self { name, size: entry["size"].as_u64(), sha256: entry["lfs"]["sha256"].as_str() })
    }

    /// The name without `.gguf`, and without the `-00001-of-00003` of a shard.
    fn stem(&self) -> &'a str {
        let stem = &self.name[..self.name.len() - ".gguf".len()];
        match stem.rsplitn(4, '-').collect::<Vec<_>>()[..] {
            [count, "of", _, whole] if count.parse::<u32>().is_ok() => whole,
            _ => stem,
        }
    }

    async fn download(&self, http: &Http, hub: &Url, url: Url, path: &Path) -> Result<()> {
        let partial = path.with_added_extension("part");
        let failed = |error| disk(&partial, error);
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(&partial).await.map_err(failed)?;
        let mut done = file.metadata().await.map_err(failed)?.len();
        if self.size.is_none_or(|size| done < size) {
            // With no size to go by, there is no telling what was there.
            let mut response = get(http, hub, url, self.size.map_or(0, |_| done)).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                file.set_len(0).await.map_err(failed)?;
                done = 0;
            }
            let total = self.size.or(response.content_length()).unwrap_or(0);
            let report =
                |done| http.settings.report(Progress::Downloading { file: self.name.into(), done, total });
            let mut reported = Instant::now();
            report(done);
            while self.size.is_none_or(|size| done <= size)
                && let Some(chunk) = within(STALL, response.chunk()).await?
            {
                // Flushed, so that no write is still under way when a later attempt measures the file.
                file.write_all(&chunk).await.and(file.flush().await).map_err(failed)?;
                done += chunk.len() as u64;
                if reported.elapsed() > Duration::from_millis(100) {
                    reported = Instant::now();
                    report(done);
                }
            }
            report(done);
        }
        if self.size.is_some_and(|size| done < size) {
            return Err(transient(format!("{} ended early", self.name)));
        }
        let checksum = sha256(partial.clone()).await.map_err(failed)?;
        if self.size.is_some_and(|size| done > size) || self.sha256.is_some_and(|listed| listed != checksum) {
            fs::remove_file(&partial).map_err(failed)?;
            return Err(transient(format!("{} does not match its checksum, and was discarded", self.name)));
        }
        file.sync_all().await.and_then(|()| fs::rename(&partial, path)).map_err(failed)
    }
}

/// Follows redirects, since files are on a CDN, but shows the token to the hub alone.
async fn get(http: &Http, hub: &Url, mut url: Url, from: u64) -> Result<Response> {
    for _ in 0..10 {
        let mut request = http.client(&url).await?.get(url.clone());
        if let Some(token) = http.settings.var("HF_TOKEN").filter(|_| url.origin() == hub.origin()) {
            request = request.bearer_auth(token);
        }
        if from > 0 {
            request = request.header(header::RANGE, format!("bytes={from}-"));
        }
        let response = within(STALL, request.send()).await?;
        let location =
            response.headers().get(header::LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
        match (response.status(), location) {
            (status, _) if status.is_success() => return Ok(response),
            (status, Some(next)) if status.is_redirection() => url = next,
            (status, _) if matches!(status.as_u16(), 401 | 403 | 404) => {
                return Err(rejected(format!(
                    "HTTP {status} (check the name; a gated model needs HF_TOKEN)"
                )));
            }
            _ => return Err(refusal(http, &response)),
        }
    }
    Err(rejected("too many redirects"))
}

/// The harness tries again, no sooner than the hub asks.
fn refusal(http: &Http, response: &Response) -> ModelError {
    let status = response.status();
    let mut error = match status {
        StatusCode::TOO_MANY_REQUESTS => {
            let advice =
                if http.settings.var("HF_TOKEN").is_none() { " (HF_TOKEN raises the limit)" } else { "" };
            ModelError::new(ModelErrorKind::RateLimited, format!("HTTP {status}{advice}"))
        }
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            transient(format!("HTTP {status}"))
        }
        _ => rejected(format!("HTTP {status}")),
    };
    error.answer = HttpAnswer::Status(status.as_u16());
    error.retry_after =
        wait::in_headers(response.headers()).or_else(|| wait::until_renewal(response.headers()));
    error
}

/// Waits for another process that downloads to the same place.
async fn lock_directory(directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let lock = File::create(directory.join(".lock"))?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn sha256(path: PathBuf) -> io::Result<String> {
    let mut file = tokio::fs::File::open(path).await?;
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = tokio::io::AsyncReadExt::read(&mut file, &mut buffer).await? {
        context.update(&buffer[..length]);
    }
    Ok(crate::hex(context.finish()))
}

/// Whether it stays inside a directory that it is joined to.
fn is_plain_path(path: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(plain))
}

fn disk(path: &Path, error: io::Error) -> ModelError {
    rejected(format!("cannot write {}: {error}", path.display()))
}
