//! The options of `web_fetch` and `web_search`.

use std::{collections::HashSet, num::NonZeroU64};

use reinsman_egress::check_host_pattern;
use reinsman_protocol::{Agent, Builtin, Tool, ToolReference, UrlFilter, UrlSources, WebOptions};
use reinsman_request::{Invalid, List, Text, TextOr, requests, words};
use serde_json::{Value, json};

type Domains = List<String, 1, 64>;

requests! {
    pub(super) struct WebOptionsParams {
        /// For `web_fetch` and `web_search`.
        allowed_domains: Option<Domains>,
        /// For `web_fetch` and `web_search`.
        blocked_domains: Option<Domains>,
        /// For `web_fetch`.
        max_content_tokens: Option<NonZeroU64>,
        /// For `web_fetch`.
        url_sources: Option<UrlSourcesParams>,
        /// For `web_search`.
        user_location: Option<UserLocationParams>,
    }

    enum UserLocationParams {
        Approximate {
            city: Option<Text<1, 255>>,
            country: Option<Text<2, 2>>,
            region: Option<Text<1, 255>>,
            timezone: Option<Text<1, 255>>,
        },
    }

    struct UrlSourcesParams {
        user_input: Option<TextOr<AllOrNone, UserUrls>>,
        client_tool_results: Option<TextOr<AllOrNone, ToolUrls>>,
        server_tool_results: Option<TextOr<AllOrNone, ToolUrls>>,
    }

    enum UserUrls { All {}, None {} }

    enum ToolUrls {
        All {},
        None {},
        Only { tools: List<ToolReference, 1, 128> },
        Except { tools: List<ToolReference, 1, 128> },
    }
}

words! {
    enum AllOrNone { All, None }
}

impl WebOptionsParams {
    pub(super) fn for_tool(self, tool: Builtin) -> Result<WebOptions, Invalid> {
        let fetches = tool == Builtin::WebFetch;
        let searches = tool == Builtin::WebSearch;
        for (name, is_given, applies) in [
            ("allowed_domains", self.allowed_domains.is_some(), fetches || searches),
            ("blocked_domains", self.blocked_domains.is_some(), fetches || searches),
            ("max_content_tokens", self.max_content_tokens.is_some(), fetches),
            ("url_sources", self.url_sources.is_some(), fetches),
            ("user_location", self.user_location.is_some(), searches),
        ] {
            if is_given && !applies {
                return Err(Invalid::new(name, format_args!("is not an option of `{}`", tool.name())));
            }
        }
        if self.allowed_domains.is_some() && self.blocked_domains.is_some() {
            return Err(Invalid::new("blocked_domains", "cannot be combined with `allowed_domains`"));
        }
        let domains = |path, domains: Option<Domains>| {
            domains.map(|domains| domains.try_map(path, |domain| check_domain(domain, searches))).transpose()
        };
        Ok(WebOptions {
            allowed_domains: domains("allowed_domains", self.allowed_domains)?,
            blocked_domains: domains("blocked_domains", self.blocked_domains)?,
            max_content_tokens: self.max_content_tokens.map(NonZeroU64::get),
            user_location: self.user_location.map(user_location),
            url_sources: self.url_sources.map(url_sources).transpose()?,
        })
    }
}

fn check_domain(domain: String, may_have_path: bool) -> Result<String, Invalid> {
    let (host, has_path) = domain.split_once('/').map_or((&*domain, false), |(host, _)| (host, true));
    if host.starts_with("*.") || check_host_pattern(host).is_err() || has_path && !may_have_path {
        return Err(Invalid::new("", "must be a host name, with no scheme or port"));
    }
    Ok(domain)
}

/// It goes to the provider as it is.
fn user_location(
    UserLocationParams::Approximate { city, country, region, timezone }: UserLocationParams,
) -> Value {
    let mut location = json!({ "type": "approximate" });
    let country = country.map(|country| Text(country.0));
    for (name, text) in [("city", city), ("country", country), ("region", region), ("timezone", timezone)] {
        if let Some(Text(text)) = text {
            location[name] = text.into();
        }
    }
    location
}

fn url_sources(params: UrlSourcesParams) -> Result<Box<UrlSources>, Invalid> {
    let of_word = |word| match word {
        AllOrNone::All => UrlFilter::All,
        AllOrNone::None => UrlFilter::None,
    };
    let of_user = |filter| match filter {
        TextOr::Text(word) => of_word(word),
        TextOr::Object(UserUrls::All {}) => UrlFilter::All,
        TextOr::Object(UserUrls::None {}) => UrlFilter::None,
    };
    let of_tools = |filter| match filter {
        TextOr::Text(word) => of_word(word),
        TextOr::Object(ToolUrls::All {}) => UrlFilter::All,
        TextOr::Object(ToolUrls::None {}) => UrlFilter::None,
        TextOr::Object(ToolUrls::Only { tools }) => UrlFilter::Only { tools: tools.0 },
        TextOr::Object(ToolUrls::Except { tools }) => UrlFilter::Except { tools: tools.0 },
    };
    let sources = UrlSources {
        user_input: params.user_input.map(of_user),
        client_tool_results: params.client_tool_results.map(of_tools),
        server_tool_results: params.server_tool_results.map(of_tools),
    };
    let filters = [&sources.user_input, &sources.client_tool_results, &sources.server_tool_results];
    if filters.into_iter().all(|filter| *filter == Some(UrlFilter::None)) {
        return Err(Invalid::new("url_sources", "leaves no source; switch `web_fetch` off instead"));
    }
    Ok(Box::new(sources))
}

/// A list may name only the tools of its source, each once.
pub(super) fn check_url_sources(agent: &Agent) -> Result<(), Invalid> {
    let Some(sources) = agent.url_sources() else { return Ok(()) };
    let custom = agent.tools.iter().filter_map(|tool| match tool {
        Tool::Custom(tool) => Some(tool.name.as_str()),
        _ => None,
    });
    let web = HashSet::from([Builtin::WebSearch.name(), Builtin::WebFetch.name()]);
    for (key, filter, mut unnamed, allowed) in [
        ("client_tool_results", &sources.client_tool_results, custom.collect(), "the agent's custom tools"),
        ("server_tool_results", &sources.server_tool_results, web, "`web_search` and `web_fetch`"),
    ] {
        if let Some(name) = filter.iter().flat_map(UrlFilter::names).find(|name| !unnamed.remove(name)) {
            let problem =
                format_args!("`url_sources.{key}` may name only {allowed}, each once, but has `{name}`");
            return Err(Invalid::new("tools", problem));
        }
    }
    Ok(())
}
