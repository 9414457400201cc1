//! The kubeconfig of `--write-kubeconfig`.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::ensure;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::folder::stage;

/// The name of the file's one cluster, user and context.
const NAME: &str = "informerd";

/// Writes a file that only its owner can read. It replaces no kubeconfig but one of its own.
pub fn write(
    file: &Path,
    url: &str,
    authority: &str,
    token: &str,
    namespace: Option<&str>,
) -> anyhow::Result<()> {
    let old = match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let own = serde_saphyr::from_str::<Value>(&old).ok().filter(is_own);
    ensure!(
        own.is_some() || old.trim().is_empty(),
        "it has content that informerd did not write: name another file, or remove this one"
    );
    // The user may have chosen a namespace with kubectl.
    let chosen = own.as_ref().and_then(|own| own["contexts"][0]["context"]["namespace"].as_str());
    let namespace = chosen.or(namespace);
    let cluster =
        json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(authority)});
    let context =
        json!({"cluster": NAME, "user": NAME, "namespace": namespace.unwrap_or("default")});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": NAME,
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": {"token": token}}],
        "contexts": [{"name": NAME, "context": context}],
    });
    stage(file, serde_saphyr::to_string(&config)?.as_bytes())?.persist(file)?;
    Ok(())
}

/// Whether a kubeconfig has no entry but ours. kubectl may have written it anew since.
fn is_own(config: &Value) -> bool {
    let is_only_ours = |list: &str| matches!(config[list].as_array().map(Vec::as_slice), Some([entry]) if entry["name"] == NAME);
    ["clusters", "users", "contexts"].into_iter().all(is_only_ours)
}
