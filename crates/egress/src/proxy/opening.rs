//! Tells from a client's first bytes which protocol it speaks.

/// A first line that is longer passes for HTTP, whose parser then refuses it.
const MAX_LINE: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    Tls,
    /// Whatever a lenient web server might take for a request.
    Http,
    /// gRPC, for one, without TLS.
    Http2,
    Other,
}

impl Opening {
    /// `None` if it takes more bytes to tell.
    pub(super) fn of(said: &[u8]) -> Option<Self> {
        match said {
            [] | [0x16] => return None,
            [0x16, 3, ..] => return Some(Self::Tls),
            _ if said.starts_with(b"PRI * HTTP/2.0") => return Some(Self::Http2),
            _ if said.len() > MAX_LINE => return Some(Self::Http),
            _ => {}
        }
        let said = said.trim_ascii_start();
        let is_token = |byte: &&u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
        let method = said.iter().take_while(is_token).count();
        if !b" \t".contains(said.get(method)?) {
            return Some(Self::Other);
        }
        let rest = &said[method..said.iter().position(|&byte| byte == b'\n')?];
        let has_version = rest.windows(5).any(|part| part.eq_ignore_ascii_case(b"HTTP/"));
        let has_path = said.starts_with(b"GET") && rest.trim_ascii_start().starts_with(b"/");
        Some(if has_version || has_path { Self::Http } else { Self::Other })
    }
}
