//! The services of a process, in a scratch directory.

use std::sync::{Arc, LazyLock};

use reinsman_egress::{Egress, RateLimit, Vault};
use reinsman_live::Services;
use reinsman_model::Models;
use reinsman_sandbox::{Lifetime, Sandboxes};
use reinsman_snapshot::Snapshots;
use reinsman_store::{Blobs, SqliteStore};
use reinsman_telemetry::Telemetry;

pub(crate) static SERVICES: LazyLock<Services> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap().keep();
    let store = Arc::new(SqliteStore::open(&dir).unwrap());
    let rate_limit = RateLimit { per_second: u32::MAX, burst: u32::MAX };
    let data_dir = dir.clone();
    let lifetime = Lifetime::EndWithProcess;
    let sandboxes = reinsman_sandbox::Config {
        data_dir,
        backend: Default::default(),
        placement: Default::default(),
        linger: Default::default(),
        lifetime,
        limits: Default::default(),
        guards_git: true,
        settings: Vec::new(),
    };
    let data_dir = dir.clone();
    let vault = Vault::new(store.clone(), None, &dir).unwrap();
    let egress = reinsman_egress::Config {
        store: store.clone(),
        vault,
        data_dir,
        trust_ca: Default::default(),
        upstream: Default::default(),
        rate_limit,
    };
    Services {
        store,
        blobs: Blobs::new(&dir),
        snapshots: Snapshots::new(&dir, reinsman_snapshot::USUAL_BUDGET),
        unprotected: Vec::new(),
        models: Models::new(Default::default()),
        sandboxes: Sandboxes::new(sandboxes).unwrap(),
        egress: Egress::new(egress).unwrap(),
        telemetry: Telemetry::from_vars(|_| None).unwrap(),
        searxng: None,
        node: None,
    }
});
