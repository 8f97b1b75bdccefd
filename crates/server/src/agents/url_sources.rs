//! The `url_sources` of `web_fetch`.

use std::collections::HashSet;

use reinsman_protocol::{Agent, Builtin, Tool, UrlFilter, UrlSources};

use crate::http::{Error, Field, Fields, Result};

const KINDS: &[&str] = &["all", "none", "only", "except"];

pub(super) fn read(field: Field) -> Result<Box<UrlSources>> {
    let path = field.path().to_owned();
    let sources = field.object(|fields| {
        Ok(UrlSources {
            user_input: fields.take("user_input").optional(|it| filter(it, &KINDS[..2]))?,
            client_tool_results: fields.take("client_tool_results").optional(|it| filter(it, KINDS))?,
            server_tool_results: fields.take("server_tool_results").optional(|it| filter(it, KINDS))?,
        })
    })?;
    let filters = [&sources.user_input, &sources.client_tool_results, &sources.server_tool_results];
    if filters.into_iter().all(|filter| *filter == Some(UrlFilter::None)) {
        return Err(Error::invalid(&path, "leaves no source; switch `web_fetch` off instead"));
    }
    Ok(Box::new(sources))
}

/// A word, or an object of one of these `kinds`.
fn filter(field: Field, kinds: &[&'static str]) -> Result<UrlFilter> {
    let plain = |word| if word == "all" { UrlFilter::All } else { UrlFilter::None };
    if field.is_text() {
        return field.one_of(&KINDS[..2]).map(plain);
    }
    field.object(|fields| {
        let tools = |fields: &mut Fields| fields.take("tools").list(1..=128, Field::parse);
        Ok(match fields.kind(kinds)? {
            "only" => UrlFilter::Only { tools: tools(fields)? },
            "except" => UrlFilter::Except { tools: tools(fields)? },
            word => plain(word),
        })
    })
}

/// A list may name only the tools of its source, each once.
pub(super) fn check(agent: &Agent, fields: &Fields) -> Result<()> {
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
            return Err(fields.invalid("tools", problem));
        }
    }
    Ok(())
}
