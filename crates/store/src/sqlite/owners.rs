//! Which processes are alive. Each locks a file of its own, and the kernel unlocks it when the process
//! ends, however it ends. Files close on exec, so a sandbox that outlives its server keeps nothing locked.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use crate::{
    Result,
    disk::{self, failed_at},
    sql::{Db, Owners},
};

pub(super) struct FileLocks {
    dir: PathBuf,
    us: String,
    _lock: File,
}

impl FileLocks {
    /// Must run under the lock for opening, or it could sweep a file that is made but not yet locked.
    pub(super) fn join(data_dir: &Path) -> Result<Self> {
        let join = || {
            let dir = std::path::absolute(data_dir.join("owners"))?;
            disk::make_dir(&dir)?;
            for file in fs::read_dir(&dir)? {
                let path = file?.path();
                if !is_locked(&path)? {
                    fs::remove_file(path).ok();
                }
            }
            let us = Uuid::now_v7().simple().to_string();
            let lock = disk::make_file(&dir.join(&us))?;
            lock.lock()?;
            Ok(Self { dir, us, _lock: lock })
        };
        join().map_err(failed_at(data_dir))
    }
}

impl Owners for FileLocks {
    fn any_other(&self) -> Result<bool> {
        let files = fs::read_dir(&self.dir).map_err(failed_at(&self.dir))?.flatten();
        let mut others = files.filter(|file| file.file_name() != *self.us);
        Ok(others.any(|file| is_locked(&file.path()).unwrap_or(true)))
    }

    fn us(&self) -> &str {
        &self.us
    }

    fn is_alive(&self, _: &dyn Db, other: &str) -> Result<bool> {
        is_locked(&self.dir.join(other)).map_err(failed_at(&self.dir))
    }
}

impl Drop for FileLocks {
    fn drop(&mut self) {
        fs::remove_file(self.dir.join(&self.us)).ok();
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(fs::TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(fs::TryLockError::Error(error))) | Err(error) => Err(error),
    }
}
