//! How one process shows the others on its machine that it is there: a lock on a file, which ends with the process
//! however that ends.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use reinsman_protocol::SessionId;

/// The marks of one kind, in a data directory. Any number may stand on a session at once.
#[derive(Clone)]
pub struct Marks(PathBuf);

/// It stands until it is dropped.
pub struct Mark {
    path: PathBuf,
    file: File,
}

impl Marks {
    /// Of the processes that drive a session and listen for its inputs.
    pub fn of_holders(data_dir: &Path) -> Self {
        Self(data_dir.join("holds/live"))
    }

    /// Of those that have joined one.
    pub fn of_guests(data_dir: &Path) -> Self {
        Self(data_dir.join("holds/guests"))
    }

    /// A failure, as on a full disk, only keeps others from seeing this process.
    pub fn put(&self, session: SessionId) -> Option<Mark> {
        let path = self.0.join(session.to_string());
        let put = || loop {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let file = File::create(&path)?;
            file.lock_shared()?;
            // The last mark may have removed it after we had opened it.
            if file.metadata()?.nlink() > 0 {
                return io::Result::Ok(file);
            }
        };
        put().ok().map(|file| Mark { path, file })
    }

    pub fn has(&self, session: SessionId) -> bool {
        let look = || {
            let file = File::open(self.0.join(session.to_string()))?;
            // Two who looked at once would take each other for a mark.
            let folder = File::open(&self.0)?;
            folder.lock()?;
            let is_marked = file.try_lock().is_err();
            file.unlock().and(folder.unlock()).and(Ok(is_marked))
        };
        look().unwrap_or(false)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // Closing is not enough while a child of another thread is between fork and exec.
        self.file.unlock().ok();
        if self.file.try_lock().is_ok() && self.file.metadata().is_ok_and(|it| it.nlink() > 0) {
            fs::remove_file(&self.path).ok();
        }
        self.file.unlock().ok();
    }
}
