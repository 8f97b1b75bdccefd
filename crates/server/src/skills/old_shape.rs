//! Refuses the skills API's first shape, whose clients would read null in each field that has since been renamed.

use axum::http::HeaderMap;

use crate::http::{Argument, Error, Incoming, Result};

/// The hosted service answers in the old shape under this header.
const BETA: &str = "skills-2025-10-02";

/// The first version of each SDK that has the present shape, by the name that the SDK gives its language.
const FIRST_VERSIONS: [(&str, [u32; 3]); 2] = [("python", [1, 2, 0]), ("js", [0, 122, 0])];

pub(super) const REMEDY: &str = "belongs to the old shape of the skills API, which is not served. Use the Python SDK \
                                 1.2.0 or the TypeScript SDK 0.122.0, or a later one, and `display_name` for \
                                 `display_title`";

/// A request whose client can read the present shape.
pub(super) struct PresentShape;

impl Argument for PresentShape {
    fn take(request: &mut Incoming) -> Result<Self> {
        let headers = &request.head.headers;
        let lists = headers.get_all("anthropic-beta").into_iter().filter_map(|list| list.to_str().ok());
        let is_asked_for = lists.flat_map(|list| list.split(',')).any(|beta| beta.trim() == BETA);
        // A later SDK sends the header only because a program's list of betas still has it.
        if is_asked_for && !is_later_sdk(headers) {
            return Err(Error::invalid("anthropic-beta", format_args!("`{BETA}` {REMEDY}")));
        }
        Ok(Self)
    }
}

fn is_later_sdk(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let version =
        text("x-stainless-package-version").split('.').map_while(|number| number.parse::<u32>().ok());
    let first = FIRST_VERSIONS.into_iter().find(|(language, _)| *language == text("x-stainless-lang"));
    first.is_some_and(|(_, first)| version.ge(first))
}
