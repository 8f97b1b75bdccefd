//! `reinsman backup` and `reinsman migrate`, which copy a whole installation.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use reinsman::{Error, internal::Machine};
use reinsman_egress::Vault;
use reinsman_eval::show::counted;
use reinsman_history::Packs;
use reinsman_live::{back_up_files, note_unfinished};
use reinsman_sandbox::{Lifetime, Sandboxes};
use reinsman_snapshot::Snapshots;
use reinsman_store::{BlobId, Blobs, SessionQuery, SqliteStore, Store};
use tempfile::TempDir;

use crate::{
    doctor::DAMAGE_REMEDY,
    storage::{BlobUrl, DatabaseUrl, USUAL_LEASE},
    terminal::{note, print},
};

const VAULT_KEY: &str = "vault.key";

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// A directory that does not exist yet. It becomes a data directory.
    destination: PathBuf,
    #[command(flatten)]
    database: DatabaseUrl,
    #[command(flatten)]
    blobs: BlobUrl,
}

#[derive(clap::Args)]
pub(crate) struct Migrate {
    #[command(flatten)]
    database: DatabaseUrl,
    #[command(flatten)]
    blobs: BlobUrl,
}

/// The destination appears whole or not at all.
pub(crate) async fn backup(args: Backup, data_dir: &Path) -> Result<ExitCode> {
    let destination = std::path::absolute(&args.destination)?;
    let Some(parent) = destination.parent().filter(|_| destination.symlink_metadata().is_err()) else {
        bail!(Error::Invalid(format!("{} exists already; name a new directory", destination.display())));
    };
    let source = args.database.open_existing(data_dir).await?;
    let blobs = args.blobs.open(data_dir).await?;
    let (draft, _in_use) =
        start_draft(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
    let copy = SqliteStore::open(draft.path())?;
    let missing = source.copy_into_draft(&copy, blobs, Blobs::new(draft.path())).await?;
    // After the logs, so that every snapshot that they name is there.
    let snapshots = Machine::default().snapshots(data_dir).copy_to(draft.path())?;
    save_latest_files(&copy, &snapshots, data_dir).await?;
    let damaged = snapshots.count_damage()?;
    note_unfinished(&copy).await?;
    let has_secrets = Vault::leave_keys_out(&copy).await?;
    drop((copy, snapshots));
    File::open(draft.path())?.sync_all()?;
    fs::rename(draft.path(), &destination)?;
    File::open(parent)?.sync_all()?;
    print(format!("Backed up to {}", destination.display()))?;
    let key = std::path::absolute(data_dir.join(VAULT_KEY))?;
    let is_in_file = key.exists();
    if is_in_file || has_secrets {
        let place =
            if is_in_file { key.display().to_string() } else { "the server's REINSMAN_VAULT_KEY".into() };
        print(format!(
            "The key to its secrets is left out. It is in {place}: keep a copy apart from the backups."
        ))?;
    }
    if damaged > 0 {
        note(format!(
            "error: its snapshots have {} damaged or missing; {DAMAGE_REMEDY}",
            counted(damaged, "part")
        ));
    }
    let status = report(&missing, args.blobs.blob_url.is_none() && args.database.database_url.is_some());
    Ok(if damaged > 0 { ExitCode::FAILURE } else { status })
}

/// A folder for a backup, with a lock that says it is in use. Those that killed backups left are erased.
fn start_draft(parent: &Path) -> io::Result<(TempDir, File)> {
    const PREFIX: &str = ".reinsman-backup-";
    fs::create_dir_all(parent)?;
    // No other backup may find the new folder before it is locked. Where nothing can be locked, nothing is erased.
    let siblings = File::open(parent)?;
    siblings.lock().ok();
    for entry in fs::read_dir(parent)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type()?.is_dir()
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    let draft = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
    let in_use = File::open(draft.path())?;
    in_use.lock().ok();
    Ok((draft, in_use))
}

pub(crate) async fn migrate(args: Migrate, data_dir: &Path) -> Result<ExitCode> {
    if args.database.database_url.is_none() || args.blobs.blob_url.is_none() {
        bail!(Error::Invalid("name the cluster with --database-url and --blob-url".into()));
    }
    let source = DatabaseUrl { database_url: None }.open_existing(data_dir).await?;
    let target = args.database.open(data_dir, USUAL_LEASE).await?;
    let shared = args.blobs.open(data_dir).await?;
    if source.has_company()? {
        bail!(
            "another process is using {}; stop it first, or what it writes is left behind",
            data_dir.display()
        );
    }
    let snapshots = Machine::default().snapshots(data_dir);
    save_latest_files(&source, &snapshots, data_dir).await?;
    pack_snapshots(Packs { store: &source, blobs: &Blobs::new(data_dir), snapshots: &snapshots }).await?;
    // Those in the data directory are found through `shared` too.
    let missing = source.copy_into(&target, shared.clone(), shared).await?;
    print("Moved. Start `reinsman serve` with the same --database-url and --blob-url.")?;
    if data_dir.join(VAULT_KEY).exists() {
        print(format!(
            "Give every node the content of {} as REINSMAN_VAULT_KEY.",
            data_dir.join(VAULT_KEY).display()
        ))?;
    }
    Ok(report(&missing, false))
}

/// What background jobs have written is in no snapshot yet.
async fn save_latest_files(store: &dyn Store, snapshots: &Snapshots, data_dir: &Path) -> Result<()> {
    let sandboxes = Sandboxes::new(Machine::default().sandboxes(data_dir, Lifetime::EndWithProcess)?)?;
    let mut sessions =
        store.walk_sessions(SessionQuery { include_archived: true, ..SessionQuery::default() });
    while let Some(stored) = sessions.try_next().await? {
        let saved = back_up_files(store, snapshots, &sandboxes, &stored).await;
        saved.with_context(|| format!("the files of {}", stored.session.id))?;
    }
    Ok(())
}

async fn pack_snapshots(packs: Packs<'_>) -> Result<()> {
    let mut sessions =
        packs.store.walk_sessions(SessionQuery { include_archived: true, ..SessionQuery::default() });
    while let Some(stored) = sessions.try_next().await? {
        packs.share_all(stored.session.id).await?;
    }
    Ok(())
}

fn report(missing: &[BlobId], lacks_blob_url: bool) -> ExitCode {
    let Some(first) = missing.first() else { return ExitCode::SUCCESS };
    let cause =
        if lacks_blob_url { "Is --blob-url missing?" } else { "They may have been deleted meanwhile." };
    note(format!(
        "error: the copy lacks {} blobs that were not found, such as {first}. {cause}",
        missing.len()
    ));
    ExitCode::FAILURE
}
