//! The web console's files, built from `console/` at the repository's root. They hold no data, so they need no key.

mod private;

use std::sync::LazyLock;

use axum::{
    Router,
    http::{
        HeaderMap, HeaderName, StatusCode, Uri,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
            X_CONTENT_TYPE_OPTIONS, X_DNS_PREFETCH_CONTROL, X_FRAME_OPTIONS,
        },
    },
    response::{IntoResponse, Redirect, Response},
    routing::get,
};

pub use self::private::PrivateConsole;
use crate::{http, packed::unpack};

const ROOT: &str = "/console/";

/// The page holds a key and shows what models wrote. So it runs only its own script, turns no string into
/// markup, talks only to this server, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PROTECTIONS: [(HeaderName, &str); 6] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_FRAME_OPTIONS, "DENY"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_DNS_PREFETCH_CONTROL, "off"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

struct Asset {
    name: &'static str,
    media_type: &'static str,
    content: &'static [u8],
    etag: String,
}

static ASSETS: LazyLock<[Asset; 5]> = LazyLock::new(|| {
    let asset = |name, media_type, content: &'static [u8]| Asset {
        name,
        media_type,
        content,
        etag: format!("\"{}\"", blake3::hash(content)),
    };
    [
        asset("index.html", "text/html; charset=utf-8", include_bytes!("../console/index.html")),
        asset("console.js", "text/javascript; charset=utf-8", unpack!("console.js").leak().as_bytes()),
        asset("console.css", "text/css; charset=utf-8", unpack!("console.css").leak().as_bytes()),
        asset("icon.svg", "image/svg+xml", include_bytes!("../console/icon.svg")),
        asset("licenses.txt", "text/plain; charset=utf-8", unpack!("licenses.txt").leak().as_bytes()),
    ]
});

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let to_root = get(async || Redirect::temporary(ROOT));
    Router::new()
        .route("/", to_root.clone())
        .route("/console", to_root)
        .route(ROOT, get(serve))
        .route("/console/{*path}", get(serve))
        .method_not_allowed_fallback(http::no_such_method)
}

/// A path that names no file is one of the console's own pages.
async fn serve(uri: Uri, headers: HeaderMap) -> Response {
    let name = uri.path().strip_prefix(ROOT);
    let asset = ASSETS.iter().find(|asset| Some(asset.name) == name).unwrap_or(&ASSETS[0]);
    let caching = [(ETAG, &*asset.etag), (CACHE_CONTROL, "no-cache")];
    // A proxy that compresses makes the tag a weak one.
    let known = headers.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if known.is_some_and(|tags| tags.contains(&asset.etag)) {
        return (StatusCode::NOT_MODIFIED, PROTECTIONS, caching).into_response();
    }
    (PROTECTIONS, caching, [(CONTENT_TYPE, asset.media_type)], asset.content).into_response()
}
