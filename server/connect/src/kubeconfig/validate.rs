//! Refuses the entries that kubectl refuses. An error goes on from "the cluster NAME" or "the user
//! NAME".

use super::{Cluster, Exec, User};
use crate::Url;

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// Returns the apiserver's URL.
pub fn cluster(cluster: &Cluster) -> Result<Url, &'static str> {
    let server = Url::parse(cluster.server.as_ref().ok_or("has no server")?)
        .filter(|url| ["http", "https"].contains(&&*url.scheme))
        .ok_or("has a server that is not an https:// or http:// URL")?;
    let has_file = cluster.certificate_authority.is_some();
    let has_data = cluster.certificate_authority_data.is_some();
    if has_file && has_data {
        return Err("has both certificate-authority and certificate-authority-data");
    }
    if cluster.insecure_skip_tls_verify && (has_file || has_data) && server.is_https() {
        return Err("has both a certificate authority and insecure-skip-tls-verify");
    }
    let scheme = |url: &String| url.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    match cluster.proxy_url.as_ref().map(scheme).as_ref().map(Option::as_deref) {
        None | Some(Some("http" | "https" | "socks5")) => Ok(server),
        _ => Err("has a proxy-url that does not start with http://, https:// or socks5://"),
    }
}

pub fn user(user: &User) -> Result<(), &'static str> {
    let has_token = user.token.is_some() || user.token_file.is_some();
    if has_token && user.username.is_some() || user.token.is_some() && user.password.is_some() {
        return Err("has both a token and a username or password");
    }
    if user.client_certificate.is_some() && user.client_certificate_data.is_some() {
        return Err("has both client-certificate and client-certificate-data");
    }
    if user.has_certificate() && user.client_key.is_some() == user.client_key_data.is_some() {
        return Err("needs exactly one of client-key and client-key-data");
    }
    let has_details =
        user.as_uid.is_some() || !user.as_groups.is_empty() || !user.as_user_extra.is_empty();
    if has_details && user.as_user.is_none() {
        return Err("has as-uid, as-groups or as-user-extra without `as`");
    }
    match (&user.exec, &user.auth_provider) {
        (Some(_), Some(_)) => Err("has both exec and auth-provider"),
        (Some(plugin), None) => exec(plugin),
        (None, Some(provider)) if provider.name != "oidc" => {
            Err("has an auth-provider that kubectl has dropped too; use an exec plugin")
        }
        (None, Some(provider)) if !provider.config.contains_key("id-token") => {
            Err("has an oidc auth-provider with no id-token; use an exec plugin")
        }
        (None, _) => Ok(()),
    }
}

fn exec(exec: &Exec) -> Result<(), &'static str> {
    if exec.command.as_os_str().is_empty() {
        return Err("has an exec plugin with no command");
    }
    if ![V1, V1BETA1].contains(&&*exec.api_version) {
        return Err("needs client.authentication.k8s.io/v1 or v1beta1 as its plugin's apiVersion");
    }
    if exec.env.iter().any(|variable| variable.name.is_empty()) {
        return Err("gives its exec plugin a variable with no name");
    }
    match exec.interactive_mode.as_deref() {
        Some("Never" | "IfAvailable" | "Always") => Ok(()),
        None if exec.api_version == V1BETA1 => Ok(()),
        _ => Err("needs Never, IfAvailable or Always as its plugin's interactiveMode"),
    }
}
