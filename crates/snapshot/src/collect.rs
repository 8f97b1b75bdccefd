//! Erases the snapshots that nothing needs, and thins the others to keep within the budget. Both go in small steps.

use std::{
    collections::HashMap,
    fs::{self, DirEntry, File},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use rusqlite::params;
use rustix::fs::{StatVfs, statvfs};

use crate::{
    ObjectId, Result, Seen, SnapshotId, Snapshots, about,
    mark::Mark,
    objects::{BATCH_BYTES, Database, Durability, FILE, Objects, nanoseconds, now},
    take::Latest,
};

/// So long a snapshot that nothing names is spared, even when room is needed.
const JUST_NOW_SECONDS: i64 = 10;

/// Why a snapshot is kept. The lesser go first when room is needed, and among those the older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Worth {
    Moment,
    Milestone,
    /// It is never thinned.
    Needed,
}

pub(crate) struct Row {
    number: i64,
    pub id: SnapshotId,
    used_at: i64,
    added_bytes: u64,
    /// The tree that was made of it, if it is flat.
    tree: Option<SnapshotId>,
}

impl Snapshots {
    /// The bytes that the store takes on disk.
    pub fn bytes(&self) -> u64 {
        fs::metadata(self.0.folder().join(FILE)).map_or(0, |file| file.len())
    }

    /// Whether the store is over its limit. It says so to one caller, and again only once it has grown further.
    pub fn needs_thinning(&self) -> bool {
        let bytes = self.bytes();
        let limit = self.limit();
        let next = |last| if bytes <= limit { Some(0) } else { (bytes > last).then_some(bytes + limit / 16) };
        self.0.thinned_at.try_update(Relaxed, Relaxed, next).is_ok() && bytes > limit
    }

    /// What the store may hold now: its budget, but no more than it leaves free on its disk.
    pub fn limit(&self) -> u64 {
        self.0.budget.min(self.disk().0.saturating_add(self.bytes()) / 2)
    }

    /// What one snapshot may add. Of a disk's last room, the store takes no more than a quarter.
    pub(crate) fn room_on_disk(&self) -> u64 {
        let (free, size) = self.disk();
        let last_room = (size / 4).min(1 << 30);
        (free.saturating_sub(last_room) / 2).max(free.saturating_sub(self.bytes().saturating_mul(3)) / 4)
    }

    /// Its free bytes, and all.
    fn disk(&self) -> (u64, u64) {
        let bytes =
            |disk: StatVfs| [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        statvfs(&self.0.data_dir).map_or([u64::MAX; 2], bytes).into()
    }

    /// The bytes that this owner's snapshots added to the store.
    pub fn bytes_of(&self, owner: &str) -> Result<u64> {
        const SUM: &str = "SELECT coalesce(sum(added_bytes), 0) FROM snapshots WHERE owner = ?1";
        if !self.0.exists() {
            return Ok(0);
        }
        let bytes: i64 = self.0.objects()?.sql().prepare_cached(SUM)?.query_row([owner], |row| row.get(0))?;
        Ok(bytes.cast_unsigned())
    }

    /// Erases all but the `wanted` snapshots and those used within `grace`, which covers the time from taking a
    /// snapshot to referring to it. If the store is over its limit, more go until it is well within.
    pub fn collect(&self, mut wanted: HashMap<SnapshotId, Worth>, grace: Duration) -> Result<()> {
        const ROUNDS: usize = 8;
        if !self.0.exists() {
            return Ok(());
        }
        let mut objects = self.0.objects()?;
        let _turn = self.0.keep_from_collecting()?;
        let rows = objects.rows_after(0)?;
        wanted.extend(Vec::from_iter(rows.iter().filter_map(|row| Some((row.tree?, *wanted.get(&row.id)?)))));
        let recent = now().saturating_sub_unsigned(grace.as_secs());
        let (unwanted, mut spare): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| !wanted.contains_key(&row.id) && row.used_at <= recent);
        objects.erase(&unwanted, recent)?;
        // These may be on their way to a log.
        wanted.extend(self.0.in_use(recent).map(|id| (id, Worth::Needed)));
        let worth = |row: &Row| wanted.get(&row.id).copied();
        spare
            .retain(|row| worth(row).map_or(row.used_at < now() - JUST_NOW_SECONDS, |it| it < Worth::Needed));
        spare.sort_by_key(|row| (worth(row), row.used_at, row.number));
        let goal = if self.bytes() > self.limit() { self.limit() / 4 * 3 } else { u64::MAX };
        // Release 0.1 did not count what each snapshot added.
        let share = self.bytes() / (spare.len() as u64 + 1);
        let mut spare = &spare[..];
        for round in 1..=ROUNDS {
            // Later snapshots may still need what an erased one added, so each round takes more.
            let mut excess = self.bytes().saturating_sub(goal).saturating_mul(round as u64);
            let is_needed = |row: &&Row| {
                let added = if row.added_bytes == 0 { share } else { row.added_bytes };
                let rest = excess.saturating_sub(added);
                std::mem::replace(&mut excess, rest) > 0
            };
            let (thinned, rest) = spare.split_at(spare.iter().take_while(is_needed).count());
            if thinned.is_empty() {
                break;
            }
            objects.erase(thinned, recent)?;
            spare = rest;
        }
        self.0.forget_the_erased(&objects);
        Ok(())
    }
}

impl Objects<'_> {
    pub(crate) fn rows_after(&self, number: i64) -> Result<Vec<Row>> {
        const SELECT: &str = "SELECT number, id, used_at, added_bytes, tree FROM snapshots WHERE number > ?1";
        let mut select = self.sql().prepare_cached(SELECT)?;
        let rows = select.query_map([number], |row| {
            Ok(Row {
                number: row.get(0)?,
                id: ObjectId(row.get(1)?),
                used_at: row.get(2)?,
                added_bytes: row.get::<_, i64>(3)?.cast_unsigned(),
                tree: row.get::<_, Option<_>>(4)?.map(ObjectId),
            })
        });
        Ok(rows?.collect::<Result<_, _>>()?)
    }

    /// Erases these snapshots, what only they were made of, and what has been part of none since before `recent`.
    fn erase(&mut self, rows: &[Row], recent: i64) -> Result<()> {
        const FORGET: &str = "DELETE FROM snapshots WHERE id = ?1 AND used_at = ?2";
        const ERASE: &str =
            "DELETE FROM objects WHERE id = ?1 AND (?2 OR used_at <= ?3) RETURNING length(bytes)";
        let mut doomed = Seen::default();
        for rows in rows.chunks(256) {
            self.erasing(|objects| {
                let mut forget = objects.sql().prepare_cached(FORGET)?;
                rows.iter()
                    .try_for_each(|row| Ok(forget.execute(params![row.id.0, row.used_at]).map(drop)?))
            })?;
            rows.iter().try_for_each(|row| self.reach(row.id, &mut doomed).map(drop))?;
        }
        let mut live = Seen::default();
        let mut marked = 0;
        let mut mark = |objects: &mut Self, live: &mut Seen| {
            objects.rows_after(marked)?.into_iter().try_for_each(|row| {
                marked = marked.max(row.number);
                objects.reach(row.id, live).map(drop)
            })
        };
        mark(self, &mut live)?;
        let mut unused = self.objects_besides(&live)?;
        // From the end of the file, so that little has to be moved to shorten it.
        unused.sort_unstable();
        while !unused.is_empty() {
            mark(self, &mut live)?;
            self.erasing(|objects| {
                mark(objects, &mut live)?;
                let mut erase = objects.sql().prepare_cached(ERASE)?;
                let mut bytes = 0;
                while bytes < BATCH_BYTES
                    && let Some((_, id)) = unused.pop()
                {
                    // Each also changes a page of the index.
                    bytes += 4096;
                    if !live.objects.contains(&id) {
                        let mut erased = erase.query(params![id.0, doomed.objects.contains(&id), recent])?;
                        bytes += erased.next()?.map_or(Ok(0), |row| row.get::<_, u32>(0))? as usize;
                    }
                }
                Ok(())
            })?;
        }
        self.shrink_log();
        Ok(())
    }

    /// Each with its place in the table. Only the index is read.
    fn objects_besides(&self, live: &Seen) -> Result<Vec<(i64, ObjectId)>> {
        let mut select = self.sql().prepare_cached("SELECT rowid, id FROM objects")?;
        let all = select.query_map([], |row| Ok((row.get(0)?, ObjectId(row.get(1)?))))?;
        Ok(all
            .filter(|row| !matches!(row, Ok((_, id)) if live.objects.contains(id)))
            .collect::<Result<_, _>>()?)
    }

    /// One step, which gives its room back at once. The log is then used again from its start, and does not grow.
    fn erasing(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.write(Durability::Later, |objects| {
            step(objects)?;
            objects.sql().execute("UPDATE erasures SET count = count + 1", [])?;
            // Each row gives one page back.
            let mut vacuum = objects.sql().prepare_cached("PRAGMA incremental_vacuum")?;
            Ok(vacuum.query_map([], |_| Ok(()))?.try_for_each(|page| page)?)
        })?;
        Ok(self.sql().query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
    }
}

impl Database {
    /// Waits for a collection that is under way. No other begins while the file is held.
    pub(crate) fn keep_from_collecting(&self) -> Result<File> {
        let turn = self.folder().join("collecting");
        File::create(&turn).and_then(|file| file.lock().map(|()| file)).map_err(about(&turn))
    }

    /// The snapshots that directories have had taken last since `recent`, and those that work is measured from.
    fn in_use(&self, recent: i64) -> impl Iterator<Item = SnapshotId> {
        let files = |kind| fs::read_dir(self.folder().join(kind)).into_iter().flatten().flatten();
        let is_recent = move |file: &DirEntry| {
            file.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|time| nanoseconds(time) / 1_000_000_000 > recent)
        };
        let latest = files("latest").filter(is_recent).filter_map(|file| Latest::read(&file.path()));
        let marked =
            files("marks").filter_map(|file| Mark::read(&file.path())).flat_map(|(starts, ..)| starts);
        latest.map(|latest| latest.id).chain(marked)
    }

    /// Removes the small files about directories whose last snapshot is gone.
    fn forget_the_erased(&self, objects: &Objects<'_>) {
        for file in fs::read_dir(self.folder().join("latest")).into_iter().flatten().flatten() {
            if Latest::read(&file.path())
                .is_none_or(|latest| matches!(objects.contains(latest.id), Ok(false)))
            {
                fs::remove_file(file.path()).ok();
                fs::remove_file(self.folder().join("claims").join(file.file_name())).ok();
            }
        }
    }
}
