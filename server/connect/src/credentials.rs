//! Gathers what a request and a handshake need from the kubeconfig, its files and its plugin, in
//! client-go's order of precedence.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::Timestamp;

use crate::{
    Context,
    kubeconfig::{Exec, User},
    plugin,
    tls::{self, Identity, Pems},
};

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub pems: Pems,
    /// When the plugin's token or certificate expires.
    pub expires: Option<Timestamp>,
}

impl Context {
    /// kubectl never sends credentials in plain text. We send them only to this very machine.
    pub(crate) fn sends_credentials(&self) -> bool {
        self.server.is_https() || self.server.is_loopback() && self.cluster.proxy_url.is_none()
    }

    /// The plugin, unless other credentials take its place.
    fn plugin(&self) -> Option<&Exec> {
        let User { token, token_file, username, exec, .. } = &self.user;
        let has_header = token.is_some() || token_file.is_some() || username.is_some();
        exec.as_ref().filter(|_| !has_header && !self.user.has_certificate())
    }

    /// Reads every file again. A file that has become unreadable keeps its content from `last`.
    /// The plugin runs only if there is no `last`, or `renew` is set.
    pub(crate) async fn credentials(
        &self,
        last: Option<&Credentials>,
        renew: bool,
    ) -> Result<Credentials, String> {
        let mut credentials = Credentials::default();
        if self.server.is_https() {
            let file = &self.cluster.certificate_authority;
            let data = &self.cluster.certificate_authority_data;
            let read = file_or_data("certificate-authority", file, data).await;
            credentials.pems.authorities = or_last(read, last.map(|it| &it.pems.authorities))?;
        }
        if !self.sends_credentials() {
            return Ok(credentials);
        }
        match (self.plugin(), last) {
            (None, _) => {
                let header = authorization(&self.user, last).await;
                credentials.authorization = or_last(header, last.map(|it| &it.authorization))?;
                let identity = identity(&self.user).await;
                credentials.pems.identity = or_last(identity, last.map(|it| &it.pems.identity))?;
            }
            (Some(_), Some(last)) if !renew => {
                credentials.authorization = last.authorization.clone();
                credentials.pems.identity = last.pems.identity.clone();
                credentials.expires = last.expires;
            }
            (Some(exec), _) => {
                let authorities = credentials.pems.authorities.as_deref();
                let issued = plugin::run(exec, &self.cluster, authorities).await?;
                credentials.adopt(issued)?;
            }
        }
        // Go's HTTP client puts the login of a URL before any other.
        if let Some((user, password)) = &self.server.login {
            credentials.authorization = Some(basic(user, password)?);
        }
        Ok(credentials)
    }
}

impl Credentials {
    fn adopt(&mut self, issued: plugin::Issued) -> Result<(), String> {
        self.authorization = issued.token.as_deref().map(bearer).transpose()?;
        if let Some((chain, key)) = issued.client_certificate_data.zip(issued.client_key_data) {
            self.pems.identity = Some(Identity::new(chain.as_bytes(), key.as_bytes())?);
        }
        // A proxy refuses an expired certificate in the handshake, where no 401 asks for a new one.
        let not_after = self.pems.identity.as_ref().and_then(tls::Identity::not_after);
        self.expires = issued.expiration_timestamp.into_iter().chain(not_after).min();
        Ok(())
    }
}

fn or_last<T: Clone>(read: Result<T, String>, last: Option<&T>) -> Result<T, String> {
    read.or_else(|why| last.cloned().ok_or(why))
}

async fn authorization(
    user: &User,
    last: Option<&Credentials>,
) -> Result<Option<HeaderValue>, String> {
    if let Some(file) = &user.token_file {
        match token_in(file).await {
            // At the start, `token` stands in for a file that can't be read.
            Err(_) if user.token.is_some() && last.is_none() => {}
            read => return read.map(Some),
        }
    }
    let id_token = || user.auth_provider.as_ref()?.config.get("id-token");
    match (&user.token, &user.username) {
        (Some(token), _) => bearer(token).map(Some),
        (None, Some(name)) => basic(name, user.password.as_deref().unwrap_or_default()).map(Some),
        (None, None) => id_token().map(|token| bearer(token)).transpose(),
    }
}

async fn token_in(file: &Path) -> Result<HeaderValue, String> {
    match String::from_utf8_lossy(&read("tokenFile", file).await?).trim() {
        "" => Err(format!("the tokenFile {file:?} is empty")),
        token => bearer(token),
    }
}

async fn identity(user: &User) -> Result<Option<Identity>, String> {
    let (file, data) = (&user.client_certificate, &user.client_certificate_data);
    let Some(chain) = file_or_data("client-certificate", file, data).await? else {
        return Ok(None);
    };
    let key = file_or_data("client-key", &user.client_key, &user.client_key_data).await?;
    Identity::new(&chain, &key.unwrap_or_default()).map(Some)
}

async fn file_or_data(
    field: &str,
    file: &Option<PathBuf>,
    data: &Option<Vec<u8>>,
) -> Result<Option<Vec<u8>>, String> {
    match file {
        Some(file) => read(field, file).await.map(Some),
        None => Ok(data.clone()),
    }
}

async fn read(field: &str, file: &Path) -> Result<Vec<u8>, String> {
    tokio::fs::read(file).await.map_err(|error| {
        // A key that was pasted in place of its path must not be quoted.
        let name = file.to_string_lossy();
        let is_path = name.len() < 200 && !name.contains('\n');
        let name = if is_path { &name } else { "file" };
        format!("cannot read the {field} {name}: {error}")
    })
}

fn bearer(token: &str) -> Result<HeaderValue, String> {
    secret_header(format!("Bearer {token}"))
}

pub fn basic(user: &str, password: &str) -> Result<HeaderValue, String> {
    secret_header(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

fn secret_header(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| "the token has a line break or another control character")?;
    value.set_sensitive(true);
    Ok(value)
}
