//! Real programs, with no flags of their own for the proxy or its authority.

use base64::prelude::*;
use reinsman_egress::{Egress, Rules, Secret};

use crate::{host::*, rig::*};

const ORIGINS: [&str; 2] = ["http://localhost", "https://localhost"];

/// `script` posts `$TOKEN` to `$URL` as a bearer token and as the body, and prints the reply.
async fn check_client(script: &str) {
    let rig = Rig::new().await;
    rig.add(variable(SECRET, "localhost")).await;
    let gate = rig.gate();
    let placeholder = placeholder(&gate).await;
    for origin in ORIGINS {
        let host = Host::echo(origin).await;
        let output = shell(&gate, &format!("export URL={}; {script}", host.url)).await;
        assert_eq!(output.trim(), format!("Bearer {placeholder}|{placeholder}"));
        assert_eq!(header(&host.last(), "authorization"), format!("Bearer {SECRET}"));
        assert_eq!(host.last().body(), SECRET);
    }
    let audit: Vec<_> = rig.audit().await.into_iter().map(|entry| (entry.method, entry.secrets)).collect();
    assert_eq!(audit, vec![("POST".to_owned(), vec!["TOKEN".to_owned()]); 2]);
    assert_eq!(rig.files_holding(SECRET), "");
}

#[tokio::test]
async fn curl_uses_a_secret_that_it_never_sees() {
    check_client(r#"curl -sS -H "Authorization: Bearer $TOKEN" -d $TOKEN $URL"#).await;
}

#[tokio::test]
async fn plain_http_in_a_tunnel_gets_secrets_too() {
    check_client(r#"curl -sS --proxytunnel -H "Authorization: Bearer $TOKEN" -d $TOKEN $URL"#).await;
}

#[tokio::test]
async fn python_accepts_our_authority_under_strict_verification() {
    check_client(
        r#"python3 -c '
import os, ssl, urllib.request as u
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
token = os.environ["TOKEN"]
request = u.Request(os.environ["URL"], token.encode(), {"Authorization": "Bearer " + token})
print(u.urlopen(request, context=context).read().decode())'"#,
    )
    .await;
}

#[tokio::test]
async fn node_accepts_our_authority() {
    // Before version 24, Node's fetch may know nothing of proxies, so the tunnel is made by hand.
    check_client(
        r#"node --no-warnings -e '
const { URL: target, TOKEN: body, http_proxy } = process.env, url = new URL(target);
const options = { method: "POST", headers: { authorization: "Bearer " + body }, body };
if (parseInt(process.versions.node) >= 24) fetch(url, options).then(r => r.text()).then(console.log);
else http.request(http_proxy, { method: "CONNECT", path: url.host }).end().on("connect", (_, socket) => {
  const createConnection = () => url.protocol == "http:" ? socket : tls.connect({ socket, servername: url.hostname });
  http.request({ ...options, host: url.hostname, createConnection }, r => r.pipe(process.stdout)).end(body);
})'"#,
    )
    .await;
}

#[tokio::test]
async fn a_password_is_swapped_inside_basic_auth_and_swapped_back() {
    let (rig, host) = (Rig::new().await, Host::echo("https://127.0.0.1").await);
    let secrets = vec![Secret::new("TOKEN", SECRET.into(), vec!["127.0.0.1".into()]).unwrap()];
    let gate = rig.egress.gate(Rules { secrets, ..Rules::new(rig.session, limited(&["127.0.0.1"])) });
    let basic = |password: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("me:{password}")));
    let output = shell(&gate, &format!("curl -sS -u me:$TOKEN {}", host.url)).await;
    assert_eq!(header(&host.last(), "authorization"), basic(SECRET));
    assert_eq!(output, basic(&placeholder(&gate).await) + "|");
}

#[tokio::test]
async fn tls_is_opened_only_for_a_host_with_a_secret() {
    let (rig, host) = (Rig::new().await, Host::echo("https://localhost").await);
    rig.add(variable(SECRET, "localhost")).await;
    let curl = |name| format!(r#"curl -v -H "Authorization: $TOKEN" https://{name}:{}"#, host.port);
    assert!(shell(&rig.gate(), &curl("localhost")).await.contains("reinsman proxy CA"));
    assert!(shell(&rig.gate(), &curl("127.0.0.1")).await.contains("test hosts"));
    assert_eq!(header(&host.last(), "authorization"), placeholder(&rig.gate()).await);
}

#[tokio::test]
async fn a_host_with_a_certificate_that_we_do_not_trust_gets_nothing() {
    let (rig, host) = (Rig::new().await, Host::echo("https://localhost").await);
    rig.add(variable(SECRET, "localhost")).await;
    let egress = Egress::new(reinsman_egress::Config { trust_ca: vec![], ..rig.config(&key(1)) }).unwrap();
    let output =
        shell(&egress.gate(rig.rules(&["localhost"])), &format!("curl -sS -d $TOKEN {}", host.url)).await;
    assert!(output.contains("invalid peer certificate"), "{output}");
    assert!(host.hits().is_empty());
}

#[tokio::test]
async fn a_sandbox_s_setup_outlives_a_restart_and_a_new_key() {
    let rig = Rig::new().await;
    rig.add(variable(SECRET, "localhost")).await;
    let before = rig.gate().sandbox_setup().await.unwrap();
    rig.config(&format!("{},{}", key(2), key(1))).vault.rotate().await.unwrap();
    let gate = Egress::new(rig.config(&key(2))).unwrap().gate(rig.rules(&["localhost"]));
    assert_eq!(gate.sandbox_setup().await.unwrap(), before);
    let host = Host::echo("https://localhost").await;
    shell(&gate, &format!("curl -d $TOKEN {}", host.url)).await;
    assert_eq!(host.last().body(), SECRET);
    assert_eq!(rig.files_holding("PRIVATE KEY"), "");
}

#[tokio::test]
async fn npm_accepts_our_authority_though_its_settings_name_another() {
    let (rig, host) = (Rig::new().await, Host::new("https://localhost", async |_| reply(200, "{}")).await);
    rig.add(variable(SECRET, "localhost")).await;
    let script = format!(
        "echo cafile={}/hosts.pem > .npmrc; npm ping --no-update-notifier --fetch-retries 0 --registry {}",
        rig.dir.path().display(),
        host.url
    );
    let output = shell(&rig.gate(), &script).await;
    assert!(output.contains("PONG"), "{output}");
}
