//! The flags that several commands share.

use std::{path::PathBuf, sync::Arc};

use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::{
    config::{CacheConfig, Config},
    upstream::Upstream,
};

#[derive(clap::Args)]
pub struct Cluster {
    /// The kubeconfig file [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE", env = "INFORMERD_KUBECONFIG")]
    // Unlike clap's parser for paths, this one takes an empty value, as kubectl does.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", env = "INFORMERD_CONTEXT")]
    context: Option<String>,
}

impl Cluster {
    pub async fn connect(self) -> anyhow::Result<Arc<Upstream>> {
        Ok(Arc::new(Upstream::connect(self.kubeconfig.as_deref(), self.context).await?))
    }
}

#[derive(Clone, clap::Args)]
pub struct Caches {
    /// Cache a resource in all namespaces, named as for kubectl [repeatable]
    #[arg(long, value_name = "RESOURCE", env = "INFORMERD_CACHE", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cache: Vec<String>,
    /// A YAML or JSON file of caches and limits. `serve` reads it again when it changes, and on SIGHUP
    #[arg(long, value_name = "FILE", env = "INFORMERD_CONFIG")]
    pub config: Option<PathBuf>,
}

impl Caches {
    /// Whether any flag says what to cache.
    pub fn is_given(&self) -> bool {
        !self.cache.is_empty() || self.config.is_some()
    }

    /// The caches of the config file, and then those of `--cache`.
    pub fn load(&self) -> anyhow::Result<Config> {
        let mut config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let whole =
            |resource: &String| CacheConfig { resource: resource.clone(), ..Default::default() };
        config.caches.extend(self.cache.iter().map(whole));
        Ok(config)
    }
}
