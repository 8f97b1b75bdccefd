//! The console for one person on this machine, with no server behind it. It shows a data directory and steers its
//! live sessions. A link lets one browser in, once.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Json,
    extract::{Request, State},
    http::{
        Method, StatusCode,
        header::{HOST, ORIGIN},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use blake3::Hash;
use reinsman_live::Services;
use reinsman_protocol::lock;
use reinsman_runtime::Runtime;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::ROOT;
use crate::{
    Keys,
    http::{self, Error},
    keys::{presented, random_bytes},
    tenants::Tenants,
};

const SIGN_IN: &str = "/v1/console/sign_in";

/// Who is let in. Clones are the same console.
#[derive(Clone)]
pub struct PrivateConsole(Arc<Shared>);

struct Shared {
    /// As a browser names it.
    address: String,
    /// It is stored nowhere, so it ends with this process.
    key: String,
    /// Of the one link that has not been used.
    token: Mutex<Option<Hash>>,
}

impl PrivateConsole {
    pub fn at(listener: &TcpListener) -> io::Result<Self> {
        let address = listener.local_addr()?.to_string();
        Ok(Self(Arc::new(Shared { address, key: secret()?, token: Mutex::default() })))
    }

    /// A link to one of the console's pages, in place of any earlier link. Only the page's script sees its token.
    pub fn link(&self, page: &str) -> io::Result<String> {
        let token = secret()?;
        *lock(&self.0.token) = Some(blake3::hash(token.as_bytes()));
        Ok(format!("http://{}{ROOT}{page}#token={token}", self.0.address))
    }

    /// Serves until it is dropped.
    pub async fn serve(self, listener: TcpListener, runtime: Runtime, services: Services) -> io::Result<()> {
        let (keys, _) = Keys::load(services.store.clone(), Some(self.0.key.clone())).await?;
        let closing = CancellationToken::new();
        let routes = crate::routes(Tenants::new(runtime, services, keys, closing.clone()));
        http::listen(listener, routes.layer(middleware::from_fn_with_state(self, guard)), closing).await;
        Ok(())
    }
}

async fn guard(
    State(console): State<PrivateConsole>,
    request: Request,
    next: Next,
) -> http::Result<Response> {
    match console.0.own_reply(&request)? {
        Some(reply) => Ok(reply),
        None => Ok(next.run(request).await),
    }
}

impl Shared {
    /// `None` for a request that may go on to its route.
    fn own_reply(&self, request: &Request) -> http::Result<Option<Response>> {
        let (headers, path) = (request.headers(), request.uri().path());
        // Another site may have pointed a name of its own at this machine.
        let origin = format!("http://{}", self.address);
        if headers.get(HOST).is_none_or(|host| *host != self.address)
            || headers.get(ORIGIN).is_some_and(|it| *it != origin)
        {
            return Err(Error::new(
                StatusCode::FORBIDDEN,
                format!("this console answers only its own page, at {origin}"),
            ));
        }
        // Hashes compare in constant time.
        let given = presented(headers)[0].map(blake3::hash);
        let is_read = request.method() == Method::GET;
        let not_let_in = |why: &str| {
            Error::new(
                StatusCode::UNAUTHORIZED,
                format!("{why}. For a new link, press Enter where `reinsman console` runs"),
            )
        };
        if path == SIGN_IN && request.method() == Method::POST {
            lock(&self.token)
                .take_if(|it| Some(*it) == given)
                .ok_or_else(|| not_let_in("this link has been used"))?;
            return Ok(Some(Json(json!({ "key": self.key })).into_response()));
        }
        let is_page = is_read && (path == "/" || path.starts_with(ROOT));
        if !is_page && given != Some(blake3::hash(self.key.as_bytes())) {
            return Err(not_let_in("this console takes no API key"));
        }
        let command = path.strip_prefix("/v1/sessions/").and_then(|rest| rest.split_once('/'));
        if !is_read && !matches!(command, Some((_, "events" | "compact" | "resume"))) {
            let problem = "this console only shows sessions and steers them. For the rest, use that of `reinsman serve`";
            return Err(Error::new(StatusCode::FORBIDDEN, problem));
        }
        Ok(None)
    }
}

fn secret() -> io::Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random_bytes()?))
}
