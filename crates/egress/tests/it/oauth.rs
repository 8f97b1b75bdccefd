//! MCP credentials: matching, refresh and validation.

use std::sync::Arc;

use base64::prelude::*;
use futures::future::join_all;
use reinsman_egress::{Egress, Error, Purpose};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::{host::*, rig::*};

const PAST: &str = "2020-01-01T00:00:00Z";

fn oauth(mcp: &Host, issuer: &Host, expires_at: Option<&str>) -> Value {
    let client = json!({"type": "client_secret_basic", "client_secret": "client secret"});
    let refresh = json!({"client_id": "me", "refresh_token": "refresh-1", "token_endpoint": issuer.url, "token_endpoint_auth": client});
    json!({"type": "mcp_oauth", "mcp_server_url": mcp.url, "access_token": "stale-token", "expires_at": expires_at, "refresh": refresh})
}

fn grant() -> Reply {
    reply(200, json!({"access_token": SECRET, "refresh_token": "refresh-2", "expires_in": 3600}).to_string())
}

/// Accepts only [`SECRET`], and repeats any other token in its refusal.
async fn mcp_server() -> Host {
    Host::new("http://localhost", async |hit: Hit| {
        match header(&hit, "authorization").strip_prefix("Bearer ") {
            Some(SECRET) => reply(200, "event: message\ndata: {\"result\": {}}\n\n"),
            other => reply(401, format!("bad token {}", other.unwrap_or_default())),
        }
    })
    .await
}

#[tokio::test]
async fn a_token_goes_to_its_own_url_from_the_first_vault_that_has_one() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let bearer = |token| json!({"type": "static_bearer", "token": token, "mcp_server_url": host.url.to_uppercase() + "/mcp/"});
    rig.add(bearer(SECRET)).await;
    let second = id_of(&rig.commit(rig.vault.create(&json!({"display_name": "second"}).into())).await);
    rig.commit(rig.vault.create_credential(second, &json!({"auth": bearer("loser")}).into()).await).await;
    let mut rules = rig.rules(&["localhost"]);
    rules.vault_ids.push(second);
    let gate = rig.egress.gate(rules);
    let get = async |path, purpose| fetch(&gate, &format!("{}{path}", host.url), purpose).await.unwrap();
    assert_eq!(get("/mcp", Purpose::Mcp).await, format!("Bearer {}|", "*".repeat(SECRET.len())));
    assert_eq!(header(&host.last(), "authorization"), format!("Bearer {SECRET}"));
    assert_eq!(
        (get("/other", Purpose::Mcp).await, get("/mcp", Purpose::Web).await),
        ("|".into(), "|".into())
    );
}

#[tokio::test]
async fn many_sessions_in_two_processes_refresh_once() {
    for expires_at in [Some(PAST), None] {
        let (rig, mcp) = (Rig::new().await, mcp_server().await);
        let issuer = Host::new("http://localhost", async |_| grant()).await;
        rig.add(oauth(&mcp, &issuer, expires_at)).await;
        let processes = [rig.egress.clone(), Egress::new(rig.config(&key(1))).unwrap()];
        let gates: Vec<_> =
            (0..10).map(|index| processes[index % 2].gate(rig.rules(&["localhost"]))).collect();
        for reply in join_all(gates.iter().map(|gate| fetch(gate, &mcp.url, Purpose::Mcp))).await {
            assert!(reply.unwrap().contains("result"));
        }
        assert_eq!(issuer.hits().len(), 1);
        assert_eq!(issuer.last().body(), "grant_type=refresh_token&refresh_token=refresh-1");
        let basic = format!("Basic {}", BASE64_STANDARD.encode("me:client+secret"));
        assert_eq!(header(&issuer.last(), "authorization"), basic);
        assert_eq!(rig.files_holding(SECRET) + &rig.files_holding("refresh-2"), "");
    }
}

#[tokio::test]
async fn a_refresh_is_kept_though_its_caller_gave_up() {
    let (rig, mcp, meeting) = (Rig::new().await, mcp_server().await, Arc::new(Barrier::new(2)));
    let issuer_s_side = meeting.clone();
    let issuer = Host::new("http://localhost", move |_| async move {
        issuer_s_side.wait().await;
        issuer_s_side.wait().await;
        grant()
    });
    let issuer = issuer.await;
    let (id, gate) = (rig.add(oauth(&mcp, &issuer, Some(PAST))).await, rig.gate());
    tokio::select! {
        _ = fetch(&gate, &mcp.url, Purpose::Mcp) => panic!("the issuer has not answered yet"),
        _ = meeting.wait() => {}
    }
    // Nor does an edit in the meantime lose it.
    rig.commit(
        rig.vault.update_credential(rig.vault_id, id, &json!({"display_name": "edited"}).into()).await,
    )
    .await;
    // Nor does an orderly exit.
    tokio::join!(meeting.wait(), rig.egress.flush());
    let stored = rig.store.record("vault_credential", &id.to_string()).await.unwrap().unwrap();
    assert!(!stored.body.to_string().contains("claimed"));
    assert!(fetch(&gate, &mcp.url, Purpose::Mcp).await.unwrap().contains("result"));
    assert_eq!(issuer.hits().len(), 1);
    assert_eq!(
        rig.store.record("vault_credential", &id.to_string()).await.unwrap().unwrap().body["labels"]["display_name"],
        "edited"
    );
}

#[tokio::test]
async fn a_refresh_obeys_the_policy_and_its_failure_is_shared_by_those_who_waited() {
    let (rig, mcp) = (Rig::new().await, mcp_server().await);
    let issuer = Host::new("http://127.0.0.1", async |_| reply(400, "")).await;
    rig.add(oauth(&mcp, &issuer, Some(PAST))).await;
    let narrow = rig.egress.gate(rig.rules(&["localhost"]));
    assert!(matches!(fetch(&narrow, &mcp.url, Purpose::Mcp).await, Err(Error::Refused(_))));
    assert!(issuer.hits().is_empty());
    let gate = rig.gate();
    for attempts in 1..=2 {
        let replies = join_all((0..4).map(|_| fetch(&gate, &mcp.url, Purpose::Mcp))).await;
        assert!(replies.into_iter().all(|reply| reply.unwrap() == "bad token ***********"));
        assert_eq!(issuer.hits().len(), attempts);
    }
}

#[tokio::test]
async fn validation_tells_a_rejection_from_an_outage() {
    for (code, status, refresh) in
        [(200, "valid", "succeeded"), (400, "invalid", "failed"), (503, "unknown", "failed")]
    {
        let (rig, mcp) = (Rig::new().await, mcp_server().await);
        let answer =
            move |hit: Hit| async move { if code == 200 { grant() } else { reply(code, hit.into_body()) } };
        let id = rig.add(oauth(&mcp, &Host::new("http://localhost", answer).await, None)).await;
        let verdict = json!(rig.egress.validate(rig.vault_id, id).await.unwrap());
        assert_eq!((&verdict["status"], &verdict["refresh"]["status"]), (&json!(status), &json!(refresh)));
        if code == 200 {
            assert!(
                verdict["mcp_probe"].is_null()
                    && String::from_utf8_lossy(mcp.last().body()).contains("tools/list")
            );
            continue;
        }
        let refusal = json!({"status_code": 401, "content_type": "", "body": "bad token ***********", "body_truncated": false});
        assert_eq!(verdict["mcp_probe"], json!({"method": "initialize", "http_response": refusal}));
        assert_eq!(
            verdict["refresh"]["http_response"]["body"],
            "grant_type=refresh_token&refresh_token=*********"
        );
    }
}
