//! Reads the config file again on SIGHUP, and when it changes.
//!
//! The file's content is polled. That sees every way of changing it, among them the swap of a
//! folder's link by which a kubelet updates a mounted ConfigMap.

use std::{path::Path, time::Duration};

use tokio::{signal::unix::Signal, time::timeout};

use crate::{cli::flags::Caches, config::Config, registry::Registry};

const POLL_PERIOD: Duration = Duration::from_secs(1);

/// Where the config comes from.
pub struct ConfigSource {
    pub flags: Caches,
    pub on_demand: bool,
}

impl ConfigSource {
    pub fn load(&self) -> anyhow::Result<Config> {
        let config = self.flags.load()?;
        anyhow::ensure!(
            self.on_demand || !config.caches.is_empty(),
            "the config file names no cache: add some under `caches`, or pass --on-demand"
        );
        Ok(config)
    }

    /// Gives each changed config to the registry, which runs with `current` now. It never returns.
    pub async fn follow(&self, registry: &Registry, mut current: Config, mut hangup: Signal) {
        // A pipe, as `--config <(...)` makes, can be read only once.
        let Some(file) = self.flags.config.as_deref().filter(|file| file.is_file()) else {
            loop {
                hangup.recv().await;
                tracing::info!("SIGHUP: there is no config file to read again");
            }
        };
        let mut polled = None;
        let mut loaded = None;
        loop {
            let is_asked = timeout(POLL_PERIOD, hangup.recv()).await.is_ok();
            let content = Some(tokio::fs::read(file).await.ok());
            // A file that is half written may be valid, so a change must last for two polls.
            let has_settled = content == polled;
            polled = content;
            if is_asked || has_settled && polled != loaded {
                loaded.clone_from(&polled);
                // This is what `render > FILE` leaves when the command fails.
                let is_empty =
                    matches!(&polled, Some(Some(bytes)) if bytes.trim_ascii().is_empty());
                if is_empty && self.load().is_ok_and(|config| config != current) {
                    refuse(
                        registry,
                        format!(
                            "{} is empty: to remove every cache, write `caches: []`",
                            file.display()
                        ),
                    );
                } else {
                    self.reload(file, registry, &mut current, is_asked);
                }
            }
        }
    }

    fn reload(&self, file: &Path, registry: &Registry, current: &mut Config, is_asked: bool) {
        let config = match self.load() {
            Ok(config) => config,
            Err(error) => return refuse(registry, error.to_string()),
        };
        if config != *current {
            config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            registry.reload(config.clone());
            *current = config;
            tracing::info!("reloaded {}", file.display());
        } else if is_asked || registry.reloads().error.is_some() {
            tracing::info!("read {} again: it is the config in force", file.display());
        }
        registry.set_config_error(None);
    }
}

fn refuse(registry: &Registry, why: String) {
    tracing::error!("keeping the previous config: {why}");
    registry.set_config_error(Some(why));
}
