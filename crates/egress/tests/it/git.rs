use std::{path::PathBuf, process::Stdio};

use base64::prelude::*;
use reinsman_egress::{Gate, Rules};
use reinsman_protocol::{Resource, ResourceId, ResourceSource, Timestamp};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{host::*, rig::*};

fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{SECRET}")))
}

async fn gate_with_repository(rig: &Rig, url: String) -> Gate {
    let (id, now) = (ResourceId::random(), Timestamp::now());
    for token in ["replaced-later", SECRET] {
        rig.store
            .commit(vec![rig.vault.set_repository_token(rig.session, id, token).await.unwrap()])
            .await
            .unwrap();
    }
    let source = ResourceSource::GithubRepository { url, checkout: None };
    let resources =
        vec![Resource { id, mount_path: "/workspace/repo".into(), created_at: now, updated_at: now, source }];
    rig.egress.gate(Rules { resources, ..rig.rules(&["localhost"]) })
}

async fn http_backend(root: PathBuf, hit: Hit) -> Reply {
    if header(&hit, "authorization") != basic() {
        return reply(401, "");
    }
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).stdin(Stdio::piped()).stdout(Stdio::piped());
    backend.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "agent"),
        ("REQUEST_METHOD", hit.method().as_str()),
        ("PATH_INFO", hit.uri().path()),
        ("QUERY_STRING", hit.uri().query().unwrap_or_default()),
        ("CONTENT_TYPE", header(&hit, "content-type")),
        ("HTTP_CONTENT_ENCODING", header(&hit, "content-encoding")),
    ]);
    let mut backend = backend.spawn().unwrap();
    backend.stdin.take().unwrap().write_all(hit.body()).await.unwrap();
    let mut output = &backend.wait_with_output().await.unwrap().stdout[..];
    let head = read_through(&mut output, "\r\n\r\n").await;
    let mut reply = reply(200, output.to_vec());
    let content_type = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
    reply.headers_mut().insert("content-type", content_type.parse().unwrap());
    reply
}

#[tokio::test]
async fn git_clones_and_pushes_with_a_token_that_it_never_has() {
    for origin in ["http://localhost", "https://localhost"] {
        let (rig, root) = (Rig::new().await, tempfile::tempdir().unwrap());
        let path = root.path().to_owned();
        let host = Host::new(origin, move |hit| http_backend(path, hit)).await;
        let url = format!("{}/team/repo.git", host.url);
        // The pack is large enough for git to send it in chunks.
        let script = format!(
            "git init -q --bare -b main {}/team/repo.git && git init -q -b main one && cd one \
             && head -c 1500000 /dev/urandom > data && git add . \
             && git -c user.name=a -c user.email=a@example.com commit -qm pushed && git push -q {url} main \
             && git clone -q {url} ../two && cmp data ../two/data && git -C ../two log --format=%s",
            root.path().display()
        );
        assert_eq!(shell(&gate_with_repository(&rig, url).await, &script).await, "pushed\n");
        assert_eq!(rig.files_holding(SECRET) + &rig.files_holding(&basic()[6..]), "");
    }
}

#[tokio::test]
async fn the_token_goes_only_to_git_s_own_requests_for_that_repository() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let gate = gate_with_repository(&rig, format!("{}/team/repo", host.url)).await;
    let cases = [
        ("GET", "/team/repo.git/info/refs?service=git-upload-pack", true),
        ("POST", "/team/repo/git-receive-pack", true),
        ("POST", "/team/repo.git/info/lfs/objects/batch", true),
        ("GET", "/team/repo", false),
        ("POST", "/team/repo/settings", false),
        ("POST", "/team/repo2/git-upload-pack", false),
        ("POST", "/team/repo/../other/git-upload-pack", false),
        ("POST", "/team/repo/git-upload-pack?_method=DELETE", false),
        ("GET", "/team/repo/info/lfs/../../../other/info/refs", false),
        ("GET", "/team/repo/info/lfs/%2e%2e/x", false),
        ("GET", "/team/repo/info/lfs/..;/x", false),
    ];
    for (method, path, gets_token) in cases {
        let output = shell(&gate, &format!("curl -sS --path-as-is -X {method} '{}{path}'", host.url)).await;
        assert_eq!(header(&host.last(), "authorization") == basic(), gets_token, "{path}");
        assert_eq!(output.replace('*', ""), if gets_token { "Basic |" } else { "|" });
    }
    let other_port = Host::echo("http://localhost").await;
    shell(&gate, &format!("curl -X POST {}/team/repo/git-upload-pack", other_port.url)).await;
    assert_eq!(header(&other_port.last(), "authorization"), "");
}
