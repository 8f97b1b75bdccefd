//! The standard variables of OpenTelemetry's SDKs.

use std::{collections::BTreeMap, time::Duration};

use reinsman_protocol::{Session, SessionId};
use reqwest::{
    Certificate, Client, Identity, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use crate::{
    Error,
    export::{Collector, Destination},
    otlp::Resource,
};

#[derive(Default)]
pub(crate) struct Settings {
    pub parent: Option<Parent>,
    pub with_content: bool,
    /// The share of traces that is kept.
    ratio: f64,
}

/// The caller's span.
#[derive(Clone, Copy)]
pub(crate) struct Parent {
    trace: u128,
    pub span: u64,
    is_sampled: bool,
}

/// The session that a span is of, and the trace that it is in.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) session: SessionId,
    pub(crate) trace: u128,
}

impl Settings {
    /// Sessions that work together, as those of a sprint do, name their shared trace in their metadata.
    pub(crate) fn origin(&self, session: &Session) -> Origin {
        let named = session.metadata.get("trace_id").filter(|digits| digits.len() == 32);
        let named = named.and_then(|digits| u128::from_str_radix(digits, 16).ok());
        let trace = self.parent.map(|parent| parent.trace).or(named.filter(|trace| *trace != 0));
        Origin { session: session.id, trace: trace.unwrap_or(session.id.bits()) }
    }

    /// Judged on a trace id's low 56 bits, which are random, so that every process agrees.
    pub(crate) fn is_sampled(&self, origin: Origin) -> bool {
        const RANGE: u64 = 1 << 56;
        origin.trace as u64 % RANGE < (self.ratio * RANGE as f64) as u64
    }
}

/// The destination is `None` if traces are off.
pub(crate) fn read(
    lookup: &dyn Fn(&str) -> Option<String>,
) -> Result<(Settings, Option<Destination>), Error> {
    let vars = Vars(lookup);
    let parent = vars.get("TRACEPARENT").and_then(|var| parse_parent(&var.value));
    let off = Settings { parent, ..Settings::default() };
    let is_disabled = vars.get("OTEL_SDK_DISABLED").is_some_and(|var| var.word() == "true");
    let Some(exporters) = vars.get("OTEL_TRACES_EXPORTER").filter(|_| !is_disabled) else {
        return Ok((off, None));
    };
    let mut console = false;
    let mut collector = None;
    for exporter in exporters.word().split(',') {
        match exporter.trim() {
            "none" => return Ok((off, None)),
            "console" => console = true,
            "otlp" => collector = Some(vars.collector()?),
            _ => return Err(exporters.unsupported("otlp, console or none")),
        }
    }
    let settings = Settings { parent, with_content: vars.with_content()?, ratio: vars.ratio(parent)? };
    Ok((settings, Some(Destination { console, collector })))
}

/// W3C Trace Context says to ignore a header that is not valid.
fn parse_parent(text: &str) -> Option<Parent> {
    let mut fields = text.split('-');
    let mut hex = |digits| {
        let field = fields.next().filter(|field| field.len() == digits)?;
        u128::from_str_radix(field, 16).ok()
    };
    let version = hex(2)?;
    let trace = hex(32)?;
    let span = hex(16)? as u64;
    let flags = hex(2)?;
    (version != 0xff && trace != 0 && span != 0).then_some(Parent { trace, span, is_sampled: flags & 1 == 1 })
}

struct Vars<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Vars<'_> {
    fn get(&self, name: &str) -> Option<Var> {
        let value = self.0(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Var { name: name.to_owned(), value })
    }

    fn otlp(&self, option: &str) -> Option<Var> {
        let general = || self.get(&format!("OTEL_EXPORTER_OTLP_{option}"));
        self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}")).or_else(general)
    }

    fn with_content(&self) -> Result<bool, Error> {
        let Some(var) = self.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") else {
            return Ok(false);
        };
        match var.word().as_str() {
            "span_only" | "span_and_event" | "true" => Ok(true),
            "no_content" | "event_only" | "false" => Ok(false),
            _ => Err(var.unsupported("SPAN_ONLY or NO_CONTENT")),
        }
    }

    fn ratio(&self, parent: Option<Parent>) -> Result<f64, Error> {
        let sampler = self.get("OTEL_TRACES_SAMPLER");
        let word = sampler.as_ref().map_or("parentbased_always_on".into(), Var::word);
        let root = word.strip_prefix("parentbased_");
        let ratio = match (root.unwrap_or(&word), sampler, self.get("OTEL_TRACES_SAMPLER_ARG")) {
            ("always_off", ..) => 0.0,
            ("traceidratio", _, Some(ratio)) => {
                let parsed = ratio.value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                parsed.ok_or_else(|| ratio.unsupported("a number from 0 to 1"))?
            }
            ("always_on" | "traceidratio", ..) | (_, None, _) => 1.0,
            (_, Some(sampler), _) => {
                return Err(
                    sampler.unsupported("always_on, always_off, traceidratio or parentbased_ and one")
                );
            }
        };
        Ok(root.and(parent).map_or(ratio, |parent| parent.is_sampled.into()))
    }

    fn collector(&self) -> Result<Collector, Error> {
        if let Some(protocol) = self.otlp("PROTOCOL").filter(|var| var.word() != "http/protobuf") {
            return Err(protocol.unsupported("http/protobuf, which collectors take on port 4318"));
        }
        let gzip = match self.otlp("COMPRESSION") {
            Some(var) if var.word() == "gzip" => true,
            Some(var) if var.word() != "none" => return Err(var.unsupported("gzip or none")),
            _ => false,
        };
        Ok(Collector { url: self.endpoint()?, client: self.client()?, gzip, resource: self.resource()? })
    }

    fn endpoint(&self) -> Result<Url, Error> {
        let default = || Var { name: String::new(), value: "http://localhost:4318".into() };
        let var = self.otlp("ENDPOINT").unwrap_or_else(default);
        let url = Url::parse(&var.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| var.invalid("it is not an http:// or https:// URL"))?;
        if !var.name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    fn client(&self) -> Result<Client, Error> {
        // This fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let timeout = self.otlp("TIMEOUT").map_or(Ok(10_000), |var| {
            var.value.parse().map_err(|_| var.unsupported("a whole number of milliseconds"))
        })?;
        let mut builder = Client::builder()
            .user_agent(concat!("reinsman/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the headers, which hold keys, to another host.
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(self.headers()?);
        if timeout > 0 {
            builder = builder.timeout(Duration::from_millis(timeout));
        }
        if let Some(var) = self.otlp("CERTIFICATE") {
            let roots = Certificate::from_pem_bundle(&var.file()?).ok().filter(|roots| !roots.is_empty());
            builder =
                builder.tls_certs_only(roots.ok_or_else(|| var.invalid("it holds no PEM certificate"))?);
        } else if self.endpoint()?.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        match (self.otlp("CLIENT_CERTIFICATE"), self.otlp("CLIENT_KEY")) {
            (Some(chain), Some(key)) => {
                let identity = Identity::from_pem(&[chain.file()?, key.file()?].join(&b'\n'));
                builder = builder.identity(identity.map_err(|_| key.invalid("it is not a PEM key"))?);
            }
            (Some(var), None) | (None, Some(var)) => {
                return Err(var.invalid("a client's certificate and key go together"));
            }
            (None, None) => {}
        }
        builder.build().map_err(|error| Error(format!("cannot set up HTTPS: {error}")))
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let Some(var) = self.otlp("HEADERS") else { return Ok(HeaderMap::new()) };
        let header = |(name, value): (String, String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| var.invalid("it holds something that is not an HTTP header"))
        };
        var.pairs()?.into_iter().map(header).collect()
    }

    fn resource(&self) -> Result<Resource, Error> {
        let ours = [("service.name", "reinsman"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut attributes = BTreeMap::from(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
        attributes.extend(self.get("OTEL_RESOURCE_ATTRIBUTES").map_or(Ok(Vec::new()), |var| var.pairs())?);
        attributes.extend(self.get("OTEL_SERVICE_NAME").map(|var| ("service.name".into(), var.value)));
        Ok(Resource::new(attributes))
    }
}

struct Var {
    name: String,
    value: String,
}

impl Var {
    fn word(&self) -> String {
        self.value.to_lowercase()
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, Error> {
        let decoded =
            |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into();
        let pairs = self.value.split(',').filter(|pair| !pair.trim().is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').map(|(key, value)| (decoded(key), decoded(value))));
        pairs.collect::<Option<_>>().ok_or_else(|| self.invalid("write it as key=value,key=value"))
    }

    fn file(&self) -> Result<Vec<u8>, Error> {
        std::fs::read(&self.value).map_err(|error| self.invalid(&format!("cannot read it: {error}")))
    }

    fn unsupported(&self, choices: &str) -> Error {
        Error(format!("{}={:?} is not supported; use {choices}", self.name, self.value))
    }

    /// Leaves out the value, which may be a secret.
    fn invalid(&self, why: &str) -> Error {
        Error(format!("{} is not valid: {why}", self.name))
    }
}
