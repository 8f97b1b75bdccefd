//! Sandboxes as pods, which any node that reaches the API server can attach to.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reinsman_protocol::Timestamp;
use serde_json::{Value, json};
use tokio::{process::Command, sync::OnceCell, time::sleep};

use super::{
    Engine, HAND_DIR, LABEL, Plan, START_TIME, State, attach_script, install_script,
    program::{BRIEF, Program, explain, output},
    wait_script,
};
use crate::{
    Error, Finding, Hand, Placement,
    local::{HOME, WORKSPACE},
    mirror::mounts_of,
};

const POLICY: &str = "reinsman-sandboxes";
const CONTAINER: &str = "sandbox";
const USER: u32 = 1000;

/// Why a container waits, where waiting longer will not help.
const HOPELESS: [&str; 5] = [
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

const CPUS_UNDER_QUOTA: &str = "1";

pub(super) struct Cluster {
    program: Arc<Program>,
    placement: Placement,
    has_policy: OnceCell<()>,
}

#[async_trait]
impl Engine for Cluster {
    async fn state(&self, name: &str) -> Result<State, Error> {
        Ok(match self.get(&["pod", name]).await? {
            Value::Null => State::Absent,
            pod if is_running(&pod) => State::Running,
            _ => State::Stale,
        })
    }

    async fn create(&self, name: &str, plan: &Plan<'_>) -> Result<Command, Error> {
        self.has_policy.get_or_try_init(|| self.close_network()).await?;
        let mut pod = self.pod(name, plan);
        match self.submit(&pod).await {
            // The namespace has a quota on processors, and no default for a pod's share.
            Err(error) if error.to_string().contains("must specify limits.cpu") => {
                pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = CPUS_UNDER_QUOTA.into();
                self.submit(&pod).await?;
            }
            submitted => submitted?,
        }
        let began = Instant::now();
        loop {
            sleep((began.elapsed() / 8).clamp(Duration::from_millis(200), Duration::from_secs(3))).await;
            let pod = self.get(&["pod", name]).await?;
            if is_running(&pod) {
                return Ok(self.exec(name, &install_script()));
            }
            let state = &pod["status"]["containerStatuses"][0]["state"];
            let is_hopeless = HOPELESS.iter().any(|reason| state["waiting"]["reason"] == *reason);
            if pod["status"]["phase"] != "Pending" || is_hopeless || began.elapsed() > START_TIME {
                let causes = [
                    &state["waiting"],
                    &state["terminated"],
                    &pod["status"]["conditions"][0],
                    &pod["status"],
                ];
                let cause =
                    causes.into_iter().find(|cause| cause["reason"].is_string()).unwrap_or(&Value::Null);
                let [reason, message] =
                    ["reason", "message"].map(|key| cause[key].as_str().unwrap_or_default());
                return Err(explain(&self.kubectl(), &format!("the pod did not start: {reason} {message}")));
            }
        }
    }

    fn attach(&self, name: &str) -> Command {
        self.exec(name, &attach_script(HAND_DIR))
    }

    async fn remove(&self, name: &str) -> Result<(), Error> {
        self.delete(&[name]).await
    }

    async fn collect(&self) -> Result<(), Error> {
        let ours = format!("--selector={}={}", LABEL.0, LABEL.1);
        let pods = self.get(&["pods", &ours, "--field-selector=status.phase!=Running"]).await?;
        let is_left = |pod: &&Value| {
            let made = serde_json::from_value::<Timestamp>(pod["metadata"]["creationTimestamp"].clone());
            let is_old = made.is_ok_and(|made| Timestamp::now().since(made) > 2 * START_TIME);
            is_old || ["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase)
        };
        let left = pods["items"].as_array().into_iter().flatten().filter(is_left);
        // By a label, since another node may have just given one of these names to a new pod.
        let ids = Vec::from_iter(left.filter_map(|pod| pod["metadata"]["labels"]["reinsman/start"].as_str()));
        for ids in ids.chunks(100) {
            self.delete(&[&format!("--selector=reinsman/start in ({})", ids.join(","))]).await?;
        }
        Ok(())
    }
}

impl Cluster {
    pub(super) fn new(program: Arc<Program>, placement: Placement) -> Self {
        Self { program, placement, has_policy: OnceCell::new() }
    }

    /// It meets the `restricted` standard of pod security, so only its volumes can be written.
    fn pod(&self, name: &str, Plan { spec, ceiling, .. }: &Plan<'_>) -> Value {
        let mut dirs = BTreeSet::from([WORKSPACE, HOME, "/mnt", "/run", "/tmp"].map(PathBuf::from));
        for mount in mounts_of(spec) {
            if mount.host.is_dir() && !dirs.iter().any(|dir| mount.inside.starts_with(dir)) {
                dirs.insert(mount.inside);
            }
        }
        let volume = |(number, dir)| {
            let name = format!("files-{number}");
            (json!({ "name": name, "emptyDir": {} }), json!({ "name": name, "mountPath": dir }))
        };
        let (volumes, mounts): (Vec<_>, Vec<_>) = dirs.iter().enumerate().map(volume).unzip();
        let start = format!("{:032x}", reinsman_protocol::HandId::random().bits());
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": name, "labels": { LABEL.0: LABEL.1, "reinsman/start": start } },
            "spec": {
                "restartPolicy": "Never",
                "runtimeClassName": self.placement.runtime,
                "hostname": "sandbox",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 1,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "containers": [{
                    "name": CONTAINER,
                    "image": self.placement.image(),
                    "command": ["bash", "-c", wait_script()],
                    "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
                    "resources": {
                        "requests": { "cpu": "50m", "memory": "128Mi" },
                        "limits": { "memory": ceiling.memory.to_string() },
                    },
                    "volumeMounts": mounts,
                }],
                "volumes": volumes,
            },
        })
    }

    /// No pod starts without the policy that denies it all traffic.
    async fn close_network(&self) -> Result<(), Error> {
        let policy = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": { "name": POLICY },
            "spec": { "podSelector": { "matchLabels": { LABEL.0: LABEL.1 } }, "policyTypes": ["Ingress", "Egress"] },
        });
        match self.submit(&policy).await {
            // Another node has made it, or an operator, who need not let us make any.
            Err(error) if self.get(&["networkpolicy", POLICY]).await?.is_null() => Err(error),
            _ => Ok(()),
        }
    }

    fn kubectl(&self) -> Command {
        let mut command = self.program.command();
        command.args(self.placement.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        command.args(&self.placement.arguments);
        command
    }

    /// Null if there is no such thing.
    async fn get(&self, what: &[&str]) -> Result<Value, Error> {
        let json =
            output(self.kubectl().args(["get", "--ignore-not-found", "--output=json"]).args(what), "", BRIEF)
                .await?;
        Ok(if json.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&json).map_err(std::io::Error::from)?
        })
    }

    async fn submit(&self, object: &Value) -> Result<(), Error> {
        // The server validates it. The client would first download the whole schema.
        let create = ["create", "--validate=false", "--filename=-"];
        output(self.kubectl().args(create), &object.to_string(), BRIEF).await.map(drop)
    }

    /// Forced, so that the name is free at once. A pod shares no files with the next.
    async fn delete(&self, pods: &[&str]) -> Result<(), Error> {
        let delete = ["delete", "pod", "--ignore-not-found", "--force", "--grace-period=0", "--wait=false"];
        output(self.kubectl().args(delete).args(pods), "", BRIEF).await.map(drop)
    }

    fn exec(&self, name: &str, script: &str) -> Command {
        let mut command = self.kubectl();
        command.args(["exec", "--stdin", name, "--container", CONTAINER, "--", "bash", "-c", script]);
        command
    }
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

/// A cluster accepts a network policy whether or not anything enforces it, so a pod tries the one address that
/// every cluster has.
pub(crate) async fn check_network(hand: &Hand) -> Finding {
    let connect = r#": <"/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT""#;
    let tried = hand.run(crate::Command::new(["bash", "-c", connect]), Duration::from_secs(3)).await;
    let is_open = tried.is_ok_and(|output| output.code == 0);
    let detail = if is_open {
        "a pod reached the API server, so commands can go round the proxy"
    } else {
        "a pod could not reach the API server"
    };
    let remedy = format!(
        "Use a network plugin that enforces the NetworkPolicy `{POLICY}`, and let no other policy select its pods"
    );
    Finding {
        name: "sandbox network",
        ok: !is_open,
        detail: detail.into(),
        remedy: is_open.then_some(remedy),
    }
}
