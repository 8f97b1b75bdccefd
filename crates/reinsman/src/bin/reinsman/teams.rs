//! `reinsman keys` and `reinsman workspaces`. They write to the store, where running servers see it.

use std::{collections::BTreeSet, num::NonZeroU32, path::Path, process::ExitCode};

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use reinsman::Error;
use reinsman_egress::normal_network;
use reinsman_protocol::{Amount, Cost, KeyId};
use reinsman_server::{Key, Keys};
use reinsman_store::{
    self as store, MonthlySpend, Record, RecordQuery, Store, TenantGrants, TenantLimits, TenantName, Write,
};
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
    /// List the workspaces, with their limits and grants.
    List,
    /// Change a workspace's limits and grants. `none` lifts a limit.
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
    /// What its models and searches may cost in a calendar month; 100 until you set it.
    #[arg(long, value_name = "DOLLARS", value_parser = spend)]
    monthly_spend: Option<SpendLimit>,
    /// The private addresses that it may reach, such as 10.1.0.0/16,127.0.0.1; `none` until you set them.
    #[arg(long, value_name = "NETWORKS", value_parser = networks)]
    private_networks: Option<Networks>,
    /// Whether it may have `local/` models downloaded and run on the server; `no` until you set it.
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    local_models: Option<bool>,
}

#[derive(Clone, Copy)]
struct SpendLimit(Option<Amount>);

#[derive(Clone)]
struct Networks(Vec<String>);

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
            changes.apply(&*store.within(&workspace), &workspace).await?;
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
            "{:16}  {:>10}  {:>7}  {:>10}  {:>9}  {:>19}  {:12}  PRIVATE NETWORKS",
            "WORKSPACE",
            "REQUESTS/S",
            "RUNNING",
            "DISK (MIB)",
            "RETENTION",
            "SPENT THIS MONTH",
            "LOCAL MODELS"
        ))?;
    }
    for name in names {
        let limits = TenantLimits::of(&*store.within(&name)).await?;
        let grants = TenantGrants::of(&*store.within(&name), &name).await?;
        let spent = MonthlySpend::of(&*store.within(&name)).await?;
        if args.json {
            let spent = (!name.is_operator()).then_some(Amount(spent));
            let row = json!({ "workspace": name.as_str(), "limits": limits, "grants": grants, "spent_this_month": spent });
            print_json(&row)?;
            continue;
        }
        let counts = [limits.requests_per_second, limits.running_sessions, limits.disk_mebibytes];
        let [rate, running, disk] =
            counts.map(|limit| limit.map_or("none".into(), |limit| limit.to_string()));
        let retention = limits.retention_seconds.and_then(in_largest_unit).unwrap_or("none".into());
        let spent = match grants.monthly_spend {
            _ if name.is_operator() => "not counted".into(),
            Some(Amount(limit)) => format!("${:.2} of ${:.2}", spent.dollars(), limit.dollars()),
            None => format!("${:.2}", spent.dollars()),
        };
        let local = if grants.local_models { "yes" } else { "no" };
        let networks =
            Some(grants.private_networks.join(",")).filter(|it| !it.is_empty()).unwrap_or("-".into());
        print(format!(
            "{name:16}  {rate:>10}  {running:>7}  {disk:>10}  {retention:>9}  {spent:>19}  {local:12}  {networks}"
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Changes {
    async fn apply(self, workspace: &dyn Store, name: &TenantName) -> Result<()> {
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
        let mut writes = vec![write];
        if self.monthly_spend.is_some() || self.private_networks.is_some() || self.local_models.is_some() {
            if name.is_operator() {
                bail!(Error::Invalid(format!(
                    "the workspace {name} is the operator's, so --monthly-spend, --private-networks and --local-models \
                     do not apply to it"
                )));
            }
            let old = match TenantGrants::of(workspace, name).await {
                Err(store::Error::Damaged(_)) => TenantGrants::usual(name),
                old => old?,
            };
            let grants = TenantGrants {
                private_networks: self.private_networks.map_or(old.private_networks, |new| new.0),
                local_models: self.local_models.unwrap_or(old.local_models),
                monthly_spend: self.monthly_spend.map_or(old.monthly_spend, |new| new.0),
            };
            writes
                .push(workspace.putting(Record::new(TenantGrants::KIND, TenantGrants::KIND, &grants)).await?);
        }
        Ok(workspace.commit(writes).await?)
    }
}

fn outline(Key { id, name, tenant: workspace, created_at, revoked_at, .. }: &Key) -> Value {
    json!({ "id": id, "name": name, "workspace": workspace.as_str(), "created_at": created_at, "revoked_at": revoked_at })
}

fn count(text: &str) -> Result<Limit, &'static str> {
    limit(text, text.parse().ok()).ok_or("must be a whole number from 1, or `none`")
}

fn spend(text: &str) -> Result<SpendLimit, &'static str> {
    let is_cents =
        |dollars: &f64| (0.0..=1e9).contains(dollars) && (dollars * 100.0).round() / 100.0 == *dollars;
    let limit = text.parse().ok().filter(is_cents).map(|dollars| Amount(Cost::from_dollars(dollars)));
    let is_valid = text == "none" || limit.is_some();
    is_valid.then_some(SpendLimit(limit)).ok_or("must be dollars and cents, such as 250 or 0.50, or `none`")
}

fn networks(text: &str) -> Result<Networks, &'static str> {
    let listed = text.split(',').filter(|_| text != "none").map(|network| normal_network(network.trim()));
    let networks = listed.collect::<Option<_>>().map(Networks);
    networks.ok_or("must be addresses or networks, such as 10.1.0.0/16,127.0.0.1, or `none`")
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
