//! Says whether sandboxes work on this machine, and what to do if not.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reinsman_protocol::HandId;

use super::{bwrap, cgroup::Cgroup, files::passes_through};
use crate::{
    Backend, Command, Config, Error, Hand, Workspace,
    readiness::{CHECK_TIME, try_sandbox},
    remote::check_network,
};

const UBUNTUS_PROFILE: &str = "bwrap-userns-restrict";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

/// Starts a real sandbox, runs a shell in it and erases it.
pub async fn diagnose(config: &Config) -> Vec<Finding> {
    let tried =
        try_sandbox(config, Workspace::Own, async |hand| check_backend(config.backend, hand).await).await;
    let placement = &config.placement;
    let (ok, detail, remedy) = match (&tried, config.backend) {
        (Ok(_), Backend::Bwrap) => (true, "bubblewrap isolates commands".into(), None),
        (Ok(_), Backend::None) => (true, "none: commands can do whatever this user can".into(), None),
        (Ok(_), Backend::Ssh) => (
            true,
            format!("bubblewrap isolates commands on {}", placement.host.as_deref().unwrap_or_default()),
            None,
        ),
        (Ok(_), backend) => (true, format!("{backend} runs commands in {}", placement.image()), None),
        (Err(Error::Unavailable { detail, remedy }), _) => (false, detail.clone(), Some(remedy.clone())),
        (Err(error), _) => (false, error.to_string(), None),
    };
    let memory = config.limits.memory >> 20;
    let processes = config.limits.processes;
    let limits =
        format!("{memory} MiB and {processes} processes for each sandbox, enforced by {}", enforcer(config));
    let findings = [
        Finding { name: "sandbox", ok, detail, remedy },
        Finding { name: "sandbox limits", ok: true, detail: limits, remedy: None },
    ];
    findings.into_iter().chain(tried.ok().flatten()).collect()
}

fn enforcer(config: &Config) -> &'static str {
    match config.backend {
        Backend::Docker | Backend::Podman => "a watchdog, and by the engine if it has cgroups",
        Backend::Kubernetes => "a watchdog, and for memory by the kubelet too",
        Backend::Ssh => "a watchdog",
        Backend::Bwrap | Backend::None => {
            match Cgroup::create(HandId::random(), config.limits).inspect(|group| _ = group.try_remove()) {
                Some(Cgroup::V1 { .. }) => "cgroups (v1)",
                Some(Cgroup::V2(_)) => "cgroups (v2)",
                None => "a watchdog, because this process may not make cgroups",
            }
        }
    }
}

/// What depends on the machine or the cluster.
async fn check_backend(backend: Backend, hand: &Hand) -> Result<Option<Finding>, Error> {
    match backend {
        Backend::Kubernetes => Ok(Some(check_network(hand).await)),
        Backend::Bwrap => check_startup(hand).await,
        _ => Ok(None),
    }
}

pub(super) fn absent() -> Error {
    let managers = [
        ("apt-get", "apt-get install -y"),
        ("dnf", "dnf install -y"),
        ("pacman", "pacman -S"),
        ("zypper", "zypper install -y"),
        ("apk", "apk add"),
    ];
    let remedy = match managers.iter().find(|(program, _)| find_program(program, None).is_some()) {
        Some((_, install)) => format!("Install it: sudo {install} bubblewrap"),
        None => "Install your system's `bubblewrap` package".into(),
    };
    Error::Unavailable { detail: "bubblewrap (`bwrap`) is not installed".into(), remedy }
}

/// Turns a failed start into its cause, from what the launcher printed.
pub(super) fn explain(log: &str, error: Error) -> Error {
    let Some(complaint) = log.lines().last() else {
        return Error::Refused(format!("its hand did not start ({error})"));
    };
    let is = |setting: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|text| text.trim() == value)
    };
    let blocked = ["namespace", "uid map", "loopback", "mount proc", "make / slave", "pivot_root"];
    if complaint.starts_with("hand:") && has_ubuntus_profile() || complaint.contains("overlay mount") {
        return Error::Unavailable {
            detail: format!("it did not start ({complaint})"),
            remedy: overlay_remedy(),
        };
    }
    let remedy = if !complaint.starts_with("bwrap:") || !blocked.iter().any(|sign| complaint.contains(sign)) {
        return Error::Refused(format!("it did not start: {complaint}"));
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        apparmor_remedy()
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "Allow user namespaces: sudo sysctl -w kernel.unprivileged_userns_clone=1".into()
    } else if is("user/max_user_namespaces", "0") {
        "Allow user namespaces: sudo sysctl -w user.max_user_namespaces=15000".into()
    } else {
        "Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
         systempaths=unconfined`, or pass `--sandbox none` if the container is isolation enough"
            .into()
    };
    Error::Unavailable { detail: format!("bubblewrap is blocked ({complaint})"), remedy }
}

/// Whether AppArmor denies capabilities to the programs that bubblewrap starts, as it does from Ubuntu 25.04.
pub(super) fn has_ubuntus_profile() -> bool {
    let dir = Path::new("/etc/apparmor.d");
    dir.join(UBUNTUS_PROFILE).exists() && !dir.join("disable").join(UBUNTUS_PROFILE).exists()
}

/// The hand inherits this profile, and with it the use of the capabilities that it has in its own namespaces.
fn apparmor_remedy() -> String {
    let program =
        bwrap::program(None).and_then(|path| Ok(path.canonicalize()?)).unwrap_or("/usr/bin/bwrap".into());
    // Two profiles cannot attach to one program.
    let disable = match has_ubuntus_profile() {
        true => format!("sudo ln -s ../{UBUNTUS_PROFILE} /etc/apparmor.d/disable/ && "),
        false => String::new(),
    };
    format!(
        "AppArmor restricts bubblewrap's user namespaces. Allow them: {disable}echo 'abi <abi/4.0>, profile bwrap {} \
         flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap",
        program.display()
    )
}

fn overlay_remedy() -> String {
    match has_ubuntus_profile() {
        true => apparmor_remedy(),
        false => "That needs Linux 5.11, no mount inside /usr, and a data directory on a local disk outside /usr, such \
                  as ext4, XFS or Btrfs. In a container, put it on a volume"
            .into(),
    }
}

/// Says what a sandbox lacks where the hand could not set all of it up.
async fn check_startup(hand: &Hand) -> Result<Option<Finding>, Error> {
    let writable = hand.run(Command::new(["bash", "-c", "[[ -w /usr/bin && -w /etc ]]"]), CHECK_TIME).await?;
    let (ok, detail) = match writable.code {
        0 if has_ubuntus_profile() => {
            (true, "a served agent can write to it, but the hand may not set up a sandbox's network")
        }
        0 => return Ok(None),
        _ => (false, "no overlay can be mounted, so a served agent cannot write to /usr and /etc or use apt"),
    };
    Ok(Some(Finding { name: "sandbox root", ok, detail: detail.into(), remedy: Some(overlay_remedy()) }))
}

/// Looks a program up on `PATH`, but never where a sandbox could have put it.
pub(crate) fn find_program(name: &str, untrusted: Option<&Path>) -> Option<PathBuf> {
    let trusted = |dir: &PathBuf| untrusted.is_none_or(|tree| !passes_through(dir, tree));
    crate::program_dirs()
        .into_iter()
        .filter(|dir| dir.join(name).is_file())
        .find(trusted)
        .map(|dir| dir.join(name))
}
