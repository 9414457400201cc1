//! The URL of an apiserver or of a proxy, with its user and password kept out of its text.

use std::{fmt, net::IpAddr};

use http::Uri;
use percent_encoding::percent_decode_str;

/// It prints without its user and password.
#[derive(Clone)]
pub struct Url {
    pub(crate) scheme: String,
    /// In lower case. An IPv6 address has no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The host and the port as they were written.
    authority: String,
    /// Empty, or a prefix for every request that starts with a slash and does not end with one.
    pub(crate) path: String,
    pub(crate) login: Option<(String, String)>,
}

impl Url {
    /// As for kubectl, text with no scheme means `http://`.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = scheme.to_ascii_lowercase();
        let rest = rest.split(['?', '#']).next()?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, authority) = match authority.rsplit_once('@') {
            Some((login, authority)) => (Some(login), authority),
            None => (None, authority),
        };
        let uri: Uri = format!("{scheme}://{authority}{path}").parse().ok()?;
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match (authority.strip_prefix(host)?.trim_start_matches(':'), &*scheme) {
            ("", "http") => 80,
            ("", "https") => 443,
            ("", _) => 1080,
            (port, _) => port.parse().ok()?,
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Some(Self {
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port,
            authority: authority.to_owned(),
            path: path.trim_end_matches('/').to_owned(),
            login: login.map(|(user, password)| (decode(user), decode(password))),
            scheme,
        })
    }

    /// The host, and the port if the URL has one.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The prefix of every request's path. It is usually empty.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_https(&self) -> bool {
        self.scheme == "https"
    }

    /// Whether both are spellings of one address. Every name of loopback counts as one host.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let same_host = self.host == other.host || self.is_loopback() && other.is_loopback();
        same_host && self.port == other.port && self.path == other.path
    }

    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// The host and the port, in the form that hyper's connectors take.
    pub(crate) fn socket(&self) -> Result<Uri, http::uri::InvalidUri> {
        let Self { host, port, .. } = self;
        let host = if host.contains(':') { &format!("[{host}]") } else { host };
        format!("http://{host}:{port}").parse()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn a_url_prints_without_its_login_and_keeps_its_path() {
        let url = Url::parse("HTTPS://me:p@ss%2F@[::1]:6443/k8s/c-1/?token=x").unwrap();
        assert_eq!(url.to_string(), "https://[::1]:6443/k8s/c-1");
        assert_eq!(url.login, Some(("me".into(), "p@ss/".into())));
        assert_eq!(url.socket().unwrap(), "http://[::1]:6443");
        for bad in ["", "https://", "https://me:pass/word@host", "https://host:65536", "a b"] {
            assert!(Url::parse(bad).is_none(), "{bad}");
        }
    }

    #[test]
    fn spellings_of_one_address_are_the_same() {
        for (one, other, same) in [
            ("https://K8s.example", "https://k8s.example:443/", true),
            ("https://localhost:6443", "https://127.0.0.1:6443", true),
            ("https://localhost:6443", "https://localhost:6444", false),
            ("https://a.example", "https://b.example", false),
            ("https://a.example/clusters/1", "https://a.example/clusters/2", false),
        ] {
            let found = Url::parse(one).unwrap().is_same_as(&Url::parse(other).unwrap());
            assert_eq!(found, same, "{one} and {other}");
        }
    }
}
