//! Who may be reached. Addresses other than our own listeners' are judged only by pure functions.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use reinsman_egress::*;
use reinsman_protocol::{Networking, is_internal_address};
use reinsman_store::Page;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{host::*, rig::*};

#[test]
fn internal_addresses_are_known_in_every_form() {
    let internal = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 255.255.255.255 \
                    :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a9fe:101 64:ff9b:1::1 2002:a00:1:: 2001::1 fd12::1 fe80::1";
    let public =
        "1.1.1.1 100.128.0.1 172.32.0.1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808:: 2606:4700::1111";
    for (addresses, expected) in [(internal, true), (public, false)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_internal_address(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn the_allow_list_matches_hosts_however_they_are_spelled() {
    let networking = limited(&["*.Example.com", "bücher.test", "192.0.2.1", "2001:db8::1"]);
    let allowed = "a.example.com a.b.EXAMPLE.com.:8443 xn--bcher-kva.test 0xc0000201 [::ffff:192.0.2.1] [2001:db8::1]:81";
    let refused =
        "example.com badexample.com a.example.com.evil.test a.example.com@evil.test pypi.org mcp.test";
    let mcp = ["https://mcp.test/mcp".to_owned()];
    for (hosts, expected) in [(allowed, true), (refused, false)] {
        for host in hosts.split(' ') {
            assert_eq!(allows_url(&networking, &mcp, &format!("https://{host}/")), expected, "{host}");
        }
    }
    let flags =
        Networking::Limited { allowed_hosts: vec![], allow_mcp_servers: true, allow_package_managers: true };
    assert!(allows_url(&flags, &mcp, "https://pypi.org") && allows_url(&flags, &mcp, "https://mcp.test"));
    for bad in
        ["", "*", "*.", "a.*.com", "*.10.0.0.1", "https://a.com", "a.com:443", "a.com/x", "a b", "a..com"]
    {
        assert!(check_host_pattern(bad).is_err(), "{bad}");
    }
}

#[tokio::test]
async fn a_refusal_says_why_and_both_outcomes_are_audited() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let script = format!(
        "curl -sS {0}/?q=private; curl -sS 127.0.0.1:{1}; curl https://127.0.0.1:{1}",
        host.url, host.port
    );
    let output = shell(&rig.egress.gate(rig.rules(&["localhost"])), &script).await;
    let refusal = format!("|reinsman proxy: 127.0.0.1:{} is not among the hosts", host.port);
    assert!(output.starts_with(&refusal), "{output}");
    let audit = rig.audit().await;
    let seen: Vec<_> =
        audit.iter().map(|entry| (&*entry.method, &*entry.host, entry.port, entry.allowed)).collect();
    let port = host.port;
    assert_eq!(
        seen,
        [
            ("GET", "localhost", port, true),
            ("GET", "127.0.0.1", port, false),
            ("CONNECT", "127.0.0.1", port, false)
        ]
    );
    let page = Page { after: Some((audit[0].created_at, audit[0].id.clone())), limit: 1, ..Page::default() };
    assert_eq!(rig.egress.audit(rig.session, page).await.unwrap(), audit[1..2]);
    assert_eq!((host.hits().len(), rig.files_holding("q=private")), (1, String::new()));
}

#[tokio::test]
async fn loopback_is_refused_unless_it_is_named() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let open = rig.egress.gate(Rules::new(rig.session, Networking::Unrestricted));
    assert!(fetch(&open, &host.url, Purpose::Configured).await.is_ok());
    for name in ["localhost", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:7f00:1]"] {
        let refusal = fetch(&open, &format!("http://{name}:{}", host.port), Purpose::Web).await;
        assert!(matches!(refusal, Err(Error::Refused(why)) if why.contains("loopback")), "{name}");
    }
    let networking =
        Networking::Limited { allowed_hosts: vec![], allow_mcp_servers: true, allow_package_managers: false };
    let mcp =
        rig.egress.gate(Rules { mcp_urls: vec![host.url.clone()], ..Rules::new(rig.session, networking) });
    assert!(matches!(fetch(&mcp, &host.url, Purpose::Mcp).await, Err(Error::Refused(_))));
    assert_eq!(host.hits().len(), 1);
}

#[tokio::test]
async fn a_host_header_or_server_name_must_be_the_connection_s_host() {
    let rig = Rig::new().await;
    rig.add(variable(SECRET, "localhost")).await;
    let (plain, secure) = (Host::echo("http://127.0.0.1").await, Host::echo("https://localhost").await);
    let script = format!(
        "curl -H 'Host: localhost' {0}; curl -p -H 'Host: localhost' {0}; curl -H 'Host: other.test' {1}; \
         curl --connect-to ::127.0.0.1: {1}",
        plain.url, secure.url
    );
    shell(&rig.gate(), &script).await;
    assert!(plain.hits().is_empty() && secure.hits().is_empty());
    let audit = rig.audit().await;
    assert_eq!(
        audit.iter().filter(|entry| entry.reason.as_ref().unwrap().contains("a host other than")).count(),
        4
    );
}

#[tokio::test]
async fn a_tunnel_carries_a_protocol_in_which_the_server_speaks_first() {
    let address = listen(async |mut stream| {
        stream.write_all(b"220 ready\n").await.unwrap();
        let line = read_through(&mut stream, "\n").await;
        stream.write_all(line.as_bytes()).await.unwrap();
    });
    let rig = Rig::new().await;
    let mut client = connect(&rig.gate());
    client.write_all(format!("CONNECT {} HTTP/1.1\r\n\r\n", address.await).as_bytes()).await.unwrap();
    read_through(&mut client, "220 ready\n").await;
    client.write_all(b"HELO\n").await.unwrap();
    assert_eq!(read_through(&mut client, "\n").await, "HELO\n");
}

#[tokio::test]
async fn a_person_is_asked_once_a_host() {
    let (rig, host) = (Rig::new().await, Host::echo("http://127.0.0.1").await);
    let asked = Arc::new(Mutex::new(Vec::new()));
    let questions = asked.clone();
    let ask: Ask = Arc::new(move |host| {
        questions.lock().unwrap().push(host.clone());
        async move { Some(host.starts_with("127.0.0.1")) }.boxed()
    });
    let gate = rig.egress.gate(Rules { ask: Some(ask), ..rig.rules(&[]) });
    for _ in 0..2 {
        assert!(fetch(&gate, &host.url, Purpose::Web).await.is_ok());
        assert!(fetch(&gate, &format!("http://localhost:{}", host.port), Purpose::Web).await.is_err());
    }
    assert_eq!(
        *asked.lock().unwrap(),
        ["127.0.0.1", "localhost"].map(|name| format!("{name}:{}", host.port))
    );
}

#[tokio::test]
async fn a_question_that_found_nobody_is_put_again() {
    let (rig, host) = (Rig::new().await, Host::echo("http://127.0.0.1").await);
    let answers = Mutex::new(vec![Some(true), None]);
    let ask: Ask = Arc::new(move |_| std::future::ready(answers.lock().unwrap().pop().unwrap()).boxed());
    let gate = rig.egress.gate(Rules { ask: Some(ask), ..rig.rules(&[]) });
    for is_allowed in [false, true, true] {
        assert_eq!(fetch(&gate, &host.url, Purpose::Web).await.is_ok(), is_allowed);
    }
}

#[test]
fn an_entry_with_a_port_allows_that_port_alone() {
    let networking = limited(&["db.test:5432", "*.example.com:443", "[2001:db8::1]:81", "2001:db8::2:81"]);
    let allowed = "db.test:5432 a.example.com [2001:db8::1]:81 [2001:db8::2:81]:9";
    let refused = "db.test a.example.com:444 [2001:db8::1] [2001:db8::2]:81";
    for (hosts, expected) in [(allowed, true), (refused, false)] {
        for host in hosts.split(' ') {
            assert_eq!(allows_url(&networking, &[], &format!("https://{host}/")), expected, "{host}");
        }
    }
}

#[tokio::test]
async fn each_session_has_a_rate_limit_of_its_own() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let egress =
        Egress::new(Config { rate_limit: RateLimit { per_second: 0, burst: 2 }, ..rig.config(&key(1)) })
            .unwrap();
    let (one, mut other) = (rig.rules(&["localhost"]), rig.rules(&["localhost"]));
    other.session = reinsman_protocol::SessionId::random();
    let gates = [one.clone(), other, one].map(|rules| egress.gate(rules));
    let script = format!("curl -s -o /dev/null -w '%{{http_code}} ' '{}/[1-3]'", host.url);
    for (gate, expected) in gates.iter().zip(["200 200 429 ", "200 200 429 ", "429 429 429 "]) {
        assert_eq!(shell(gate, &script).await, expected);
    }
}

#[tokio::test]
async fn the_audit_trail_keeps_its_newest_entries() {
    let rig = Rig::new().await;
    for _ in 0..3 {
        let gate = rig.egress.gate(rig.rules(&[]));
        for _ in 0..3335 {
            fetch(&gate, "http://localhost:1", Purpose::Web).await.unwrap_err();
        }
        rig.egress.flush().await;
    }
    let audit = rig.audit().await;
    assert_eq!((audit.len(), audit[0].number), (10_000, 5));
}

#[tokio::test]
async fn a_flood_of_requests_does_not_hide_where_a_session_went() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    for _ in 0..4 {
        let gate = rig.egress.gate(rig.rules(&["localhost"]));
        for _ in 0..2 {
            fetch(&gate, &format!("http://localhost:{}", host.port), Purpose::Web).await.unwrap();
        }
        let gate = rig.egress.gate(rig.rules(&[]));
        for _ in 0..4000 {
            fetch(&gate, "http://localhost:1", Purpose::Web).await.unwrap_err();
        }
        rig.egress.flush().await;
    }
    let audit = rig.audit().await;
    assert_eq!((audit.len(), audit[0].number, audit[0].port, audit[1].number), (10_001, 0, host.port, 6008));
}

#[tokio::test]
async fn traffic_goes_through_an_upstream_proxy_with_its_password() {
    let (rig, heads) = (Rig::new().await, Arc::new(Mutex::new(Vec::new())));
    let (plain, secure) = (Host::echo("http://localhost").await, Host::echo("https://localhost").await);
    let (seen, port) = (heads.clone(), secure.port);
    let address = listen(move |mut client| {
        let seen = seen.clone();
        async move {
            let head = read_through(&mut client, "\r\n\r\n").await;
            assert!(head.contains("Basic bWU6cEBzcw=="), "{head}");
            seen.lock().unwrap().push(head.lines().next().unwrap().to_owned());
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let mut host = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::io::copy_bidirectional(&mut client, &mut host).await.ok();
            } else {
                client.write_all(b"HTTP/1.0 200 OK\r\n\r\nrelayed").await.unwrap();
            }
        }
    });
    let url = format!("http://me:p%40ss@{}", address.await);
    let upstream = UpstreamProxy { http: url.clone(), https: url, no_proxy: "127.0.0.1".into() };
    let egress = Egress::new(Config { upstream, ..rig.config(&key(1)) }).unwrap();
    let script = format!("curl -sS {}/a {} 127.0.0.1:{}", plain.url, secure.url, plain.port);
    assert_eq!(shell(&egress.gate(rig.rules(&["localhost", "127.0.0.1"])), &script).await, "relayed||");
    let open = egress.gate(Rules::new(rig.session, Networking::Unrestricted));
    assert!(matches!(fetch(&open, &plain.url, Purpose::Web).await, Err(Error::Refused(_))));
    let expected = [format!("GET {}/a HTTP/1.1", plain.url), format!("CONNECT localhost:{port} HTTP/1.1")];
    assert_eq!(*heads.lock().unwrap(), expected);
}

#[tokio::test]
async fn unusable_settings_are_refused_by_name() {
    let rig = Rig::new().await;
    let error = |config| Egress::new(config).err().unwrap().to_string();
    let upstream = UpstreamProxy { https: "socks5://localhost:1".into(), ..UpstreamProxy::default() };
    assert!(error(Config { upstream, ..rig.config(&key(1)) }).contains("HTTPS_PROXY"));
    let trust_ca = vec![rig.dir.path().join("absent.pem")];
    assert!(error(Config { trust_ca, ..rig.config(&key(1)) }).contains("absent.pem"));
}

#[tokio::test]
async fn every_operation_can_run_in_a_task() {
    let (rig, host) = (Rig::new().await, Host::echo("http://localhost").await);
    let task = tokio::spawn(async move {
        let id = rig
            .add(serde_json::json!({"type": "static_bearer", "token": SECRET, "mcp_server_url": host.url}))
            .await;
        rig.vault.rotate().await.unwrap();
        rig.gate().sandbox_setup().await.unwrap();
        rig.egress.validate(rig.vault_id, id).await.unwrap();
        fetch(&rig.gate(), &host.url, Purpose::Mcp).await.unwrap();
        rig.audit().await.len()
    });
    assert_eq!(task.await.unwrap(), 1);
}
