//! Chooses the proxy, by the rules of Go's `httpproxy` package. hyper's matcher differs: it knows
//! no ports and no `*.`, and does not spare loopback.

use std::{env, net::IpAddr};

use ipnet::IpNet;

use crate::{Context, Url};

pub fn choose(context: &Context) -> Result<Option<Url>, String> {
    let server = &context.server;
    let variable = if server.is_https() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let is_direct = context.is_in_cluster()
        || server.is_loopback()
        || is_listed(server, &setting("NO_PROXY").unwrap_or_default());
    let (source, text) = match (&context.cluster.proxy_url, setting(variable)) {
        (Some(text), _) => ("proxy-url", text.clone()),
        (None, Some(text)) if !is_direct => (variable, text),
        (None, _) => return Ok(None),
    };
    match Url::parse(&text) {
        Some(url) if ["http", "https", "socks5", "socks5h"].contains(&&*url.scheme) => {
            Ok(Some(url))
        }
        _ => Err(format!("{source} is not an http://, https:// or socks5:// URL")),
    }
}

/// The variable `name`, or else its twin in lower case. An empty one counts as unset.
fn setting(name: &str) -> Option<String> {
    let value = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    value(name).or_else(|| value(&name.to_lowercase()))
}

/// Whether `no_proxy` names the server. An entry that means nothing matches nothing.
pub(crate) fn is_listed(server: &Url, no_proxy: &str) -> bool {
    no_proxy.to_lowercase().split(',').any(|entry| matches(server, entry.trim()))
}

fn matches(server: &Url, entry: &str) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return server.ip().is_some_and(|ip| network.contains(&ip));
    }
    let is_bare_address = entry.parse::<IpAddr>().is_ok();
    let (host, port) = entry.rsplit_once(':').filter(|_| !is_bare_address).unwrap_or((entry, ""));
    if host.is_empty() || !port.is_empty() && port != server.port.to_string() {
        return false;
    }
    if let Some(ip) = server.ip() {
        let listed = host.trim_matches(['[', ']']).parse::<IpAddr>();
        return listed.is_ok_and(|listed| listed.to_canonical() == ip);
    }
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(parent) => server.host.ends_with(&format!(".{parent}")),
        None => server.host == host || server.host.ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The end-to-end tests have the rules for IPv4 addresses. These would need a name server.
    #[test]
    fn no_proxy_matches_names_and_ipv6_addresses_as_go_does() {
        for (server, no_proxy, listed) in [
            ("k8s.example", "k8s.example", true),
            ("api.k8s.example", "other, K8S.example ,", true),
            ("myk8s.example", "k8s.example", false),
            ("k8s.example", ".k8s.example", false),
            ("api.k8s.example", ".k8s.example", true),
            ("k8s.example", "*.k8s.example", false),
            ("api.k8s.example", "*.k8s.example", true),
            ("k8s.example", "k8s.example:443", true),
            ("k8s.example:6443", "k8s.example:443", false),
            ("k8s.example", ",:443,<local>,10.0.0.0/8", false),
            ("[fd00::1]", "fd00::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]", "fd00::2", false),
        ] {
            let url = Url::parse(&format!("https://{server}")).unwrap();
            assert_eq!(is_listed(&url, no_proxy), listed, "{server} in {no_proxy}");
        }
    }
}
