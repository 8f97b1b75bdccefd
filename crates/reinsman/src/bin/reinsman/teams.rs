//! `reinsman keys` and `reinsman workspaces`. They write to the store, where running servers see it.

use std::{collections::BTreeSet, num::NonZeroU32, path::Path, process::ExitCode};

use anyhow::{Result, bail};
use reinsman::Error;
use reinsman_protocol::KeyId;
use reinsman_server::{Key, Keys};
use reinsman_store::{self as store, Record, RecordQuery, Store, TenantLimits, TenantName, Write};
use serde_json::{Value, json};

use crate::{
    storage::DatabaseUrl,
    terminal::{clipped, note, print, print_json},
};

const UNITS: [(&str, u32); 4] = [("d", 24 * 3600), ("h", 3600), ("m", 60), ("s", 1)];

#[derive(clap::Args)]
pub(crate) struct Args<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    database: DatabaseUrl,
    /// Print one JSON object a line.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub(crate) enum KeysCommand {
    /// Make a key, and print it this once.
    Create {
        /// Who or what it is for.
        name: String,
        /// The workspace that it opens, which need not exist yet.
        #[arg(long, value_name = "NAME", default_value_t)]
        workspace: TenantName,
    },
    /// List the keys, the oldest first.
    List,
    /// Revoke a key. Every node refuses it within a second.
    Revoke {
        /// The key, as `keys list` names it.
        id: KeyId,
    },
}

#[derive(clap::Subcommand)]
pub(crate) enum WorkspacesCommand {
    /// List the workspaces and their limits.
    List,
    /// Change a workspace's limits. `none` lifts one.
    #[command(arg_required_else_help = true)]
    Set {
        workspace: TenantName,
        #[command(flatten)]
        changes: Changes,
    },
}

#[derive(clap::Args)]
#[group(required = true)]
pub(crate) struct Changes {
    /// The requests that each node takes from it in a second.
    #[arg(long, value_name = "N", value_parser = count)]
    requests_per_second: Option<Limit>,
    /// The sessions that may run at once.
    #[arg(long, value_name = "N", value_parser = count)]
    running_sessions: Option<Limit>,
    /// The disk that it may use, in MiB.
    #[arg(long, value_name = "MIB", value_parser = count)]
    disk: Option<Limit>,
    /// Delete each session once nothing has happened in it for this long, such as 30d or 12h.
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    retention: Option<Limit>,
}

#[derive(Clone, Copy)]
struct Limit(Option<NonZeroU32>);

pub(crate) async fn keys(args: Args<KeysCommand>, data_dir: &Path) -> Result<ExitCode> {
    let store = &args.database.open_or_begin(data_dir).await?;
    match args.command {
        KeysCommand::Create { name, workspace } => {
            let (key, secret) = Keys::create(store, workspace, &name).await?;
            if args.json {
                let mut shown = outline(&key);
                shown["key"] = secret.into();
                print_json(&shown)?;
            } else {
                note(format!("{} opens the workspace {}. It is shown only this once:", key.id, key.tenant));
                print(secret)?;
            }
        }
        KeysCommand::List if args.json => {
            Keys::list(store).await?.iter().try_for_each(|key| print_json(&outline(key)))?
        }
        KeysCommand::List => {
            print(format!("{:39}  {:16}  {:10}  {:10}  NAME", "ID", "WORKSPACE", "CREATED", "REVOKED"))?;
            for Key { id, name, tenant: workspace, created_at, revoked_at, .. } in Keys::list(store).await? {
                let created = created_at.to_string();
                let revoked = revoked_at.map_or("-".into(), |at| at.to_string());
                print(format!(
                    "{id}  {workspace:16}  {created:.10}  {revoked:10.10}  {}",
                    clipped(&name, 50)
                ))?;
            }
        }
        KeysCommand::Revoke { id } => match Keys::revoke(store, id).await {
            Err(store::Error::NotFound) => bail!(Error::Invalid(format!("there is no key {id}"))),
            revoked => revoked?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn workspaces(args: Args<WorkspacesCommand>, data_dir: &Path) -> Result<ExitCode> {
    let store = &args.database.open_or_begin(data_dir).await?;
    let names = match args.command {
        WorkspacesCommand::Set { workspace, changes } => {
            changes.apply(&*store.within(&workspace)).await?;
            BTreeSet::from([workspace])
        }
        WorkspacesCommand::List => {
            let limited = store.records(RecordQuery::of(TenantLimits::KIND)).await?;
            let keyed = Keys::list(store).await?.into_iter().map(|key| key.tenant);
            keyed.chain(limited.into_iter().map(|it| it.tenant)).chain([TenantName::default()]).collect()
        }
    };
    if !args.json {
        print(format!(
            "{:16}  {:>10}  {:>7}  {:>10}  {:>9}",
            "WORKSPACE", "REQUESTS/S", "RUNNING", "DISK (MIB)", "RETENTION"
        ))?;
    }
    for name in names {
        let limits = TenantLimits::of(&*store.within(&name)).await?;
        if args.json {
            print_json(&json!({ "workspace": name.as_str(), "limits": limits }))?;
            continue;
        }
        let counts = [limits.requests_per_second, limits.running_sessions, limits.disk_mebibytes];
        let [rate, running, disk] =
            counts.map(|limit| limit.map_or("none".into(), |limit| limit.to_string()));
        let retention = limits.retention_seconds.and_then(in_largest_unit).unwrap_or("none".into());
        print(format!("{name:16}  {rate:>10}  {running:>7}  {disk:>10}  {retention:>9}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Changes {
    async fn apply(&self, workspace: &dyn Store) -> Result<()> {
        const KIND: &str = TenantLimits::KIND;
        let record = workspace.record(KIND, KIND).await?;
        let old: TenantLimits = record.as_ref().map(Record::parse).transpose()?.unwrap_or_default();
        let changed = |new: Option<Limit>, old| new.map_or(old, |new| new.0);
        let limits = TenantLimits {
            requests_per_second: changed(self.requests_per_second, old.requests_per_second),
            running_sessions: changed(self.running_sessions, old.running_sessions),
            disk_mebibytes: changed(self.disk, old.disk_mebibytes),
            retention_seconds: changed(self.retention, old.retention_seconds),
        };
        let write = match record {
            Some(record) => Write::Replace(record.with_body(&limits)),
            None => Write::Insert(Record::new(KIND, KIND, &limits)),
        };
        Ok(workspace.commit(vec![write]).await?)
    }
}

fn outline(Key { id, name, tenant: workspace, created_at, revoked_at, .. }: &Key) -> Value {
    json!({ "id": id, "name": name, "workspace": workspace.as_str(), "created_at": created_at, "revoked_at": revoked_at })
}

fn count(text: &str) -> Result<Limit, &'static str> {
    limit(text, text.parse().ok()).ok_or("must be a whole number from 1, or `none`")
}

fn seconds(text: &str) -> Result<Limit, &'static str> {
    let read =
        |&(unit, seconds): &(&str, u32)| text.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(seconds);
    limit(text, UNITS.iter().find_map(read).and_then(NonZeroU32::new))
        .ok_or("must be a whole number and d, h, m or s, such as 30d, or `none`")
}

fn limit(text: &str, value: Option<NonZeroU32>) -> Option<Limit> {
    (text == "none" || value.is_some()).then_some(Limit(value))
}

fn in_largest_unit(time: NonZeroU32) -> Option<String> {
    let (unit, seconds) = UNITS.iter().find(|(_, seconds)| time.get().is_multiple_of(*seconds))?;
    Some(format!("{}{unit}", time.get() / seconds))
}
