//! Servers on loopback that record what reaches them.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

pub(crate) type Hit = Request<Bytes>;
pub(crate) type Reply = Response<Full<Bytes>>;

/// The PEM of the authority that the hosts' certificate is from, and their TLS settings.
pub(crate) static TLS: LazyLock<(String, TlsAcceptor)> = LazyLock::new(|| {
    let mut root = CertificateParams::default();
    root.distinguished_name.push(DnType::CommonName, "test hosts");
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    let mut leaf = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate().unwrap();
    let chain = vec![leaf.signed_by(&key, &root).unwrap().der().clone()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    #[expect(deprecated, reason = "the lone provider in the build is the one we want")]
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    (root.pem(), Arc::new(config).into())
});

pub(crate) struct Host {
    pub url: String,
    pub port: u16,
    hits: Arc<Mutex<Vec<Hit>>>,
}

impl Host {
    /// `origin` is a scheme and a host that is 127.0.0.1, such as `https://localhost`.
    pub(crate) async fn new(origin: &str, answer: impl AsyncAnswer) -> Self {
        let (hits, tls) = (Arc::<Mutex<Vec<Hit>>>::default(), origin.starts_with("https"));
        let seen = hits.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (seen, answer) = (seen.clone(), answer.clone());
            async move {
                let (head, body) = request.into_parts();
                let hit = Hit::from_parts(head, body.collect().await.unwrap().to_bytes());
                seen.lock().unwrap().push(hit.clone());
                Ok::<_, Infallible>(answer.answer(hit).await)
            }
        });
        let address = listen(move |stream| {
            let service = service.clone();
            async move {
                let server = http1::Builder::new();
                if !tls {
                    server.serve_connection(TokioIo::new(stream), service).await.ok();
                } else if let Ok(stream) = TLS.1.accept(stream).await {
                    server.serve_connection(TokioIo::new(stream), service).await.ok();
                }
            }
        });
        let port = address.await.port();
        Self { url: format!("{origin}:{port}"), port, hits }
    }

    /// Answers with the request's `Authorization` header and its body.
    pub(crate) async fn echo(origin: &str) -> Self {
        Self::new(origin, async |hit: Hit| {
            reply(200, [header(&hit, "authorization").as_bytes(), b"|", hit.body()].concat())
        })
        .await
    }

    pub(crate) fn hits(&self) -> Vec<Hit> {
        self.hits.lock().unwrap().clone()
    }

    pub(crate) fn last(&self) -> Hit {
        self.hits().pop().unwrap()
    }
}

pub(crate) trait AsyncAnswer: Clone + Send + Sync + 'static {
    fn answer(self, hit: Hit) -> impl Future<Output = Reply> + Send;
}

impl<F: FnOnce(Hit) -> R + Clone + Send + Sync + 'static, R: Future<Output = Reply> + Send> AsyncAnswer
    for F
{
    fn answer(self, hit: Hit) -> impl Future<Output = Reply> + Send {
        self(hit)
    }
}

pub(crate) fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    Response::builder().status(status).body(Full::new(body.into())).unwrap()
}

pub(crate) fn header<'a>(hit: &'a Hit, name: &str) -> &'a str {
    hit.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub(crate) async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

pub(crate) async fn read_through(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
