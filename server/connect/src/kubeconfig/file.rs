//! One kubeconfig file. The types have no `Debug`, so that nothing can print a credential.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{self, Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

#[derive(Default)]
pub struct File {
    pub current_context: Option<String>,
    pub contexts: BTreeMap<String, Context>,
    pub clusters: BTreeMap<String, Cluster>,
    pub users: BTreeMap<String, User>,
}

/// A file as it is written.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(rename = "current-context")]
    current_context: Option<String>,
    contexts: Vec<Named<Context>>,
    clusters: Vec<Named<Cluster>>,
    users: Vec<Named<User>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Named<T: Default> {
    pub name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user", alias = "extension")]
    pub value: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: Option<PathBuf>,
    #[serde(deserialize_with = "base64")]
    pub certificate_authority_data: Option<Vec<u8>>,
    pub proxy_url: Option<String>,
    pub disable_compression: bool,
    pub extensions: Vec<Named<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<PathBuf>,
    #[serde(deserialize_with = "base64")]
    pub client_certificate_data: Option<Vec<u8>>,
    pub client_key: Option<PathBuf>,
    #[serde(deserialize_with = "base64")]
    pub client_key_data: Option<Vec<u8>>,
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Named<String>>,
    pub api_version: String,
    pub install_hint: Option<String>,
    pub provide_cluster_info: bool,
    pub interactive_mode: Option<String>,
}

impl File {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, String> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| error.to_string())?,
        };
        let mut file = Self::parse(&bytes)?;
        let path = path::absolute(path).map_err(|error| error.to_string())?;
        file.resolve_paths(path.parent().unwrap_or(&path));
        Ok(Some(file))
    }

    /// The parsers' messages quote the file, tokens and all, so an error gives only the place.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let documents: Vec<Value> = serde_saphyr::from_slice_multiple_with_options(bytes, options)
            .map_err(|error| match error.location() {
                Some(place) => format!("line {} is not valid YAML", place.line()),
                None => "it is not valid YAML".to_owned(),
            })?;
        let Some(mut first) = documents.into_iter().next().filter(|first| !first.is_null()) else {
            return Ok(Self::default());
        };
        remove_empty_fields(&mut first);
        let document: Document = serde_path_to_error::deserialize(first)
            .map_err(|error| format!("the value of `{}` has the wrong form", error.path()))?;
        if document.kind.is_some_and(|kind| kind != "Config")
            || document.api_version.is_some_and(|version| version != "v1")
        {
            return Err("its kind is not Config, or its apiVersion is not v1".into());
        }
        Ok(Self {
            current_context: document.current_context,
            contexts: by_name("context", document.contexts)?,
            clusters: by_name("cluster", document.clusters)?,
            users: by_name("user", document.users)?,
        })
    }

    /// A relative path starts at the folder of the file that has it.
    fn resolve_paths(&mut self, folder: &Path) {
        let mut paths = Vec::new();
        for cluster in self.clusters.values_mut() {
            paths.extend(&mut cluster.certificate_authority);
        }
        for user in self.users.values_mut() {
            paths.extend(&mut user.client_certificate);
            paths.extend(&mut user.client_key);
            paths.extend(&mut user.token_file);
            // A command with no slash is looked for in PATH.
            let command = user.exec.as_mut().map(|exec| &mut exec.command);
            paths.extend(command.filter(|command| command.to_string_lossy().contains('/')));
        }
        for path in paths {
            *path = folder.join(&path);
        }
    }

    /// The first file to define a name wins, with its whole entry.
    pub fn merge(self, mut later: Self) -> Self {
        later.contexts.extend(self.contexts);
        later.clusters.extend(self.clusters);
        later.users.extend(self.users);
        Self { current_context: self.current_context.or(later.current_context), ..later }
    }
}

impl User {
    pub fn has_certificate(&self) -> bool {
        self.client_certificate.is_some() || self.client_certificate_data.is_some()
    }
}

/// To Go, a field that is null or an empty string is the same as one that is left out.
fn remove_empty_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            // An extension is passed to a plugin as it is.
            let known = fields.iter_mut().filter(|(name, _)| *name != "extension");
            known.for_each(|(_, field)| remove_empty_fields(field));
        }
        Value::Array(items) => items.iter_mut().for_each(remove_empty_fields),
        _ => {}
    }
}

fn by_name<T: Default>(kind: &str, entries: Vec<Named<T>>) -> Result<BTreeMap<String, T>, String> {
    let mut found = BTreeMap::new();
    for Named { name, value } in entries {
        if found.insert(name.clone(), value).is_some() {
            return Err(format!("the {kind} {name:?} is defined twice"));
        }
    }
    Ok(found)
}

/// Go's decoder skips line breaks, and no other white space.
fn base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = String::deserialize(deserializer)?.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD.decode(text).map_err(D::Error::custom)?;
    Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
}
