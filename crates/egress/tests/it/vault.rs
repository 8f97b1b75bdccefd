use std::os::unix::fs::PermissionsExt;

use reinsman_egress::{Credential, Vault, VaultError};
use reinsman_protocol::{ResourceId, SessionId};
use reinsman_store::RecordQuery;
use serde_json::{Value, json};

use crate::rig::*;

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

#[tokio::test]
async fn a_credential_shows_everything_but_its_secrets() {
    let rig = Rig::new().await;
    let auth = json!({
        "type": "mcp_oauth", "mcp_server_url": "https://mcp.test", "access_token": SECRET,
        "expires_at": "2040-01-01T01:00:00+01:00",
        "refresh": {
            "client_id": "me", "refresh_token": SECRET, "token_endpoint": "https://id.test", "scope": "read",
            "token_endpoint_auth": {"type": "client_secret_post", "client_secret": SECRET},
        },
    });
    let params = json!({"auth": auth, "metadata": {"kept": "1", "dropped": "2"}});
    let created = rig.commit(rig.vault.create_credential(rig.vault_id, &params.into()).await).await;
    let refresh =
        json!({"scope": "", "token_endpoint_auth": {"type": "client_secret_basic", "client_secret": SECRET}});
    let update = json!({"metadata": {"dropped": null}, "auth": {"type": "mcp_oauth", "refresh": refresh}});
    let updated =
        rig.commit(rig.vault.update_credential(rig.vault_id, id_of(&created), &update.into()).await).await;
    let expected = json!({
        "labels": {"display_name": null, "metadata": {"kept": "1"}},
        "auth": {
            "type": "mcp_oauth", "mcp_server_url": "https://mcp.test", "expires_at": "2040-01-01T00:00:00.000000Z",
            "refresh": {
                "client_id": "me", "token_endpoint": "https://id.test", "scope": null, "resource": null,
                "token_endpoint_auth": {"type": "client_secret_post"},
            },
        },
    });
    let Credential { labels, auth, .. } = updated.parse().unwrap();
    assert_eq!(json!({"labels": labels, "auth": auth}), expected);
    assert_eq!(rig.files_holding(SECRET), "");
}

#[tokio::test]
async fn an_error_names_the_field_and_never_quotes_a_secret() {
    let rig = Rig::new().await;
    let changed = |field, value| with(variable(SECRET, "a.test"), field, value);
    let bearer =
        |url: &str, token: &str| json!({"type": "static_bearer", "mcp_server_url": url, "token": token});
    let cases = [
        (json!(SECRET), "auth: expected an object"),
        (changed("type", json!(SECRET)), "auth.type: must be"),
        (changed("secret_value", json!(407_192)), "auth.secret_value: expected a string"),
        (changed("secret_value", json!("")), "auth.secret_value: must have"),
        (changed("secret_name", json!(SECRET)), "auth.secret_name: expected"),
        (changed("secret_name", json!("https_proxy")), "auth.secret_name: the sandbox needs"),
        (changed("colour", json!(SECRET)), "auth.colour: unknown field"),
        (changed("networking", json!(SECRET)), "auth.networking: expected an object"),
        (changed("networking", json!({"type": SECRET})), "auth.networking.type: must be"),
        (
            changed("networking", json!({"type": "unrestricted", "allowed_hosts": []})),
            "auth.networking.allowed_hosts: unknown field",
        ),
        (changed("injection_location", json!({})), "auth.injection_location: header or body"),
        (variable(SECRET, &format!("https://{SECRET}@a.test")), "auth.networking.allowed_hosts[0]: expected"),
        (bearer(&format!("https://me:{SECRET}@a.test"), "token"), "auth.mcp_server_url: must not"),
        (bearer("https://a.test", &format!("{SECRET}\n")), "auth.token: must not"),
        (json!({"type": "static_bearer", "token": SECRET}), "auth.mcp_server_url: is required"),
    ];
    for (auth, start) in cases {
        let error = rig
            .vault
            .create_credential(rig.vault_id, &json!({"auth": auth}).into())
            .await
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(start) && !error.contains(SECRET) && !error.contains("407"), "{error}");
    }
}

#[tokio::test]
async fn names_are_unique_and_a_vault_holds_twenty_even_in_a_race() {
    let rig = Rig::new().await;
    let named = |name: &str| with(variable(SECRET, "a.test"), "secret_name", json!(name));
    let create =
        async |name| rig.vault.create_credential(rig.vault_id, &json!({"auth": named(name)}).into()).await;
    for index in 0..19 {
        rig.add(named(&format!("N{index}"))).await;
    }
    assert!(matches!(create("N0").await, Err(VaultError::Conflict(_))));
    let (first, second) = (create("A").await, create("B").await);
    rig.commit(first).await;
    assert!(matches!(rig.store.commit(second.unwrap().writes).await, Err(reinsman_store::Error::Stale)));
    assert!(create("B").await.unwrap_err().to_string().contains("at most 20"));
}

#[tokio::test]
async fn archiving_a_vault_wipes_its_secrets() {
    let rig = Rig::new().await;
    let id = rig.add(variable(SECRET, "a.test")).await;
    rig.commit(rig.vault.archive(rig.vault_id).await).await;
    let record = rig.store.record("vault_credential", &id.to_string()).await.unwrap().unwrap();
    assert!(record.archived_at.is_some() && record.body["sealed"].is_null());
    assert!(matches!(rig.vault.check_usable(rig.vault_id).await, Err(VaultError::Invalid(_))));
    assert!(matches!(
        rig.vault.update_credential(rig.vault_id, id, &json!({}).into()).await,
        Err(VaultError::Invalid(_))
    ));
}

#[tokio::test]
async fn a_rotation_that_stopped_half_way_is_noticed_and_finished() {
    let (rig, both) = (Rig::new().await, format!("{},{}", key(2), key(1)));
    rig.add(variable(SECRET, "a.test")).await;
    let later = rig.add(with(variable(SECRET, "a.test"), "secret_name", json!("LATER"))).await.to_string();
    let token = rig.vault.set_repository_token(rig.session, ResourceId::random(), SECRET).await.unwrap();
    rig.store.commit(vec![token]).await.unwrap();
    let read = async || rig.store.record("vault_credential", &later).await.unwrap().unwrap();
    let before = read().await.body;
    assert_eq!(rig.config(&both).vault.rotate().await.unwrap(), 3);
    rig.store.commit(vec![reinsman_store::Write::Replace(read().await.with_body(&before))]).await.unwrap();
    for one in [key(1), key(2)] {
        assert!(
            rig.config(&one).vault.rotate().await.unwrap_err().to_string().starts_with("vault: wrong key")
        );
    }
    assert_eq!(rig.config(&both).vault.rotate().await.unwrap(), 1);
    assert_eq!(rig.config(&key(2)).vault.rotate().await.unwrap(), 0);
}

#[tokio::test]
async fn a_sealed_value_opens_only_in_its_own_record() {
    let (rig, resource) = (Rig::new().await, ResourceId::random());
    for id in [resource, ResourceId::random()] {
        rig.store
            .commit(vec![rig.vault.set_repository_token(rig.session, id, SECRET).await.unwrap()])
            .await
            .unwrap();
    }
    let copy = async || rig.vault.copy_repository_token(rig.session, SessionId::random(), resource).await;
    assert!(copy().await.unwrap().is_some());
    let records =
        rig.store.records(RecordQuery { kind: "repository_token", ..RecordQuery::default() }).await.unwrap();
    rig.store
        .commit(vec![reinsman_store::Write::Replace(records[0].clone().with_body(&records[1].body))])
        .await
        .unwrap();
    assert!(copy().await.unwrap_err().to_string().contains("damaged"));
}

#[tokio::test]
async fn without_a_key_a_private_key_file_is_made_on_first_use() {
    let rig = Rig::new().await;
    let (open, file) =
        (|keys| Vault::new(rig.store.clone(), keys, rig.dir.path()), rig.dir.path().join("vault.key"));
    assert!(open(Some("c2hvcnQ=")).err().unwrap().to_string().contains("not 32 bytes"));
    assert!(open(None).unwrap().rotate().await.is_ok() && !file.exists());
    let params = json!({"auth": variable(SECRET, "a.test")});
    rig.commit(open(None).unwrap().create_credential(rig.vault_id, &params.into()).await).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(open(None).unwrap().rotate().await.is_ok());
    std::fs::remove_file(&file).unwrap();
    assert!(matches!(open(None).unwrap().rotate().await, Err(VaultError::Key(_))) && !file.exists());
}
