//! What lets a restarted worker go on at once: its id, and the work items that it holds. Losing either
//! costs only the wait for their leases to end.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_protocol::{HandId, SessionId, WorkId, from_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;

#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    pub id: WorkId,
    pub session: SessionId,
    pub token: String,
}

impl Item {
    /// From the API's work object, as a poll returns it.
    pub(crate) fn read(work: Value) -> Result<Self> {
        let secret = BASE64_URL_SAFE_NO_PAD.decode(work["secret"].as_str().unwrap_or_default());
        let secret: Value = from_json(&secret.unwrap_or_default())?;
        Ok(Self {
            id: Deserialize::deserialize(&work["id"])?,
            session: Deserialize::deserialize(&work["data"]["id"])?,
            token: Deserialize::deserialize(&secret["sessions_token"])?,
        })
    }
}

pub(crate) struct HeldItems {
    pub worker_id: String,
    items: PathBuf,
    _lock: File,
}

impl HeldItems {
    pub(crate) fn open(data_dir: &Path) -> io::Result<Self> {
        let items = data_dir.join("work");
        fs::create_dir_all(&items)?;
        let mut lock =
            File::options().read(true).append(true).create(true).open(data_dir.join("worker.id"))?;
        lock.try_lock()
            .map_err(|_| io::Error::other(format!("another worker is using {}", data_dir.display())))?;
        let mut worker_id = String::new();
        if lock.read_to_string(&mut worker_id)? == 0 {
            worker_id = format!("reinsman-{:032x}", HandId::random().bits());
            lock.write_all(worker_id.as_bytes())?;
        }
        Ok(Self { worker_id, items, _lock: lock })
    }

    pub(crate) fn held(&self) -> io::Result<Vec<Item>> {
        let paths = self.items.read_dir()?.flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
        Ok(paths.filter_map(|path| from_json(&fs::read(path).ok()?).ok()).collect())
    }

    pub(crate) fn hold(&self, item: &Item) -> io::Result<()> {
        replace(&self.path_of(item), item)
    }

    pub(crate) fn let_go(&self, item: &Item) {
        fs::remove_file(self.path_of(item)).ok();
    }

    fn path_of(&self, item: &Item) -> PathBuf {
        self.items.join(format!("{}.json", item.session))
    }
}

/// Writes a file that only its owner can read, all at once.
pub(crate) fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    Ok(draft.persist(path).map(drop)?)
}
