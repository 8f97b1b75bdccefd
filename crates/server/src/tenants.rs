//! Each tenant has the routes to itself, over a store in which nothing else exists. So no route has to know
//! of tenants, and none can forget them.

mod disk;
mod limits;
pub(crate) mod retention;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::Response,
};
use futures::StreamExt;
use reinsman_live::Services;
use reinsman_protocol::{Agent, lock};
use reinsman_runtime::Runtime;
use reinsman_store::{TenantGrants, TenantName};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

pub(crate) use self::limits::Limits;
use crate::{App, Keys, http, keys::Caller, work::Worker};

pub(crate) const TENANT_HEADER: &str = "anthropic-workspace-id";

#[derive(Clone)]
pub(crate) struct Tenants {
    runtime: Runtime,
    /// Its store holds every tenant.
    services: Arc<Services>,
    keys: Keys,
    closing: CancellationToken,
    open: Arc<Mutex<HashMap<TenantName, Tenant>>>,
}

#[derive(Clone)]
struct Tenant {
    app: App,
    routes: Router,
}

impl Tenants {
    pub(crate) fn new(runtime: Runtime, services: Services, keys: Keys, closing: CancellationToken) -> Self {
        Self { runtime, services: Arc::new(services), keys, closing, open: Arc::default() }
    }

    /// For what is done for all tenants at once. No route can reach it.
    pub(crate) fn services(&self) -> &Services {
        &self.services
    }

    pub(crate) fn app(&self, name: &TenantName) -> App {
        self.get(name).app
    }

    fn get(&self, name: &TenantName) -> Tenant {
        let mut open = lock(&self.open);
        let tenant = open.entry(name.clone()).or_insert_with(|| {
            let sessions = self.runtime.sessions_of(name);
            let store = sessions.store().clone();
            let vault = self.services.egress.vault().in_store(store.clone());
            let services = Arc::new(Services { store, ..self.services().clone() });
            let limits = Arc::new(Limits::new(name.clone(), services.clone()));
            let app = App {
                tenant: name.clone(),
                sessions,
                services,
                vault,
                limits,
                closing: self.closing.clone(),
            };
            Tenant { routes: crate::api(app.clone()), app }
        });
        tenant.clone()
    }
}

/// Hands a request to the tenant of its key.
pub(crate) async fn dispatch(State(tenants): State<Tenants>, mut request: Request) -> http::Result<Response> {
    let (caller, worker) = match Worker::authenticate(&*tenants.services.store, request.headers()).await? {
        Some((caller, worker)) => (caller, Some(worker)),
        None => (tenants.keys.authenticate(request.headers()).await?, None),
    };
    if request.headers().get_all(TENANT_HEADER).iter().any(|named| named != caller.tenant.as_str()) {
        let problem = format_args!("must be `{}`, the workspace of this key, or left out", caller.tenant);
        return Err(http::Error::invalid(TENANT_HEADER, problem));
    }
    let Tenant { mut routes, app } = tenants.get(&caller.tenant);
    app.limits.admit_request().await?;
    if let Some(worker) = &worker {
        let method = request.method().clone();
        let uri = request.uri().clone();
        worker.permit(&app, &method, uri.path()).await?;
        request.extensions_mut().insert(worker.clone());
    }
    if request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        app.limits.admit_bytes(0).await?;
    }
    request.extensions_mut().insert(caller.clone());
    let Ok(response) = routes.call(request).await;
    if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
        return Ok(response);
    }
    let revoked = async move {
        match worker {
            Some(worker) => worker.until_revoked(&app).await,
            None => tenants.keys.until_revoked(caller).await,
        }
    };
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked))))
}

/// Refuses an agent with a model that the tenant may not use. Each request to a model is judged again.
pub(crate) async fn check_models(app: &App, agent: &Agent) -> http::Result<()> {
    let grants = TenantGrants::of(app.store(), &app.tenant).await?;
    let named = agent
        .with_team()
        .flat_map(|member| [("model", &member.model.id)].into_iter().chain(member.harness.other_models()));
    for (field, model) in named {
        if let Some(why) = app.services.model_refusal(&app.tenant, &grants, model) {
            return Err(http::Error::new(StatusCode::FORBIDDEN, format!("{field}: {why}")));
        }
    }
    Ok(())
}

/// They count the work of all tenants, so they are for the operator's.
pub(crate) async fn metrics(app: App, caller: Caller) -> http::Result<http::PlainText> {
    if !caller.tenant.is_operator() {
        return Err(http::Error::new(StatusCode::FORBIDDEN, "metrics need a key of the workspace `default`"));
    }
    Ok(http::PlainText(app.services.telemetry.metrics()))
}
