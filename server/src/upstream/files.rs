//! Makes an [`Upstream`] that serves the objects in files, in place of a cluster's.
//!
//! `walk` finds the files, and `read` the objects in them. `resources` decides what each kind is
//! served as, and `catalog` files each object there once `complete` has added what an apiserver
//! would. `service` then answers requests as an apiserver does, within this process.

mod builtin;
mod catalog;
mod complete;
#[cfg(test)]
mod fuzz;
mod place;
mod read;
mod resources;
mod service;
mod walk;

use std::path::{self, PathBuf};

use anyhow::ensure;
use catalog::Catalog;
use place::printable;
use read::Reader;

use super::Upstream;

/// What stands for the name of a kubeconfig's context.
const CONTEXT: &str = "<files>";

impl Upstream {
    /// Reads the files, and those in the folders, once. It blocks meanwhile.
    pub fn from_files(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut reader = Reader::default();
        let mut urls = Vec::new();
        let mut empty = Vec::new();
        for path in paths {
            let mut found = 0;
            for file in walk::files(path)? {
                let skipped = reader.skipped.len();
                let in_file = reader.read(&file, file != *path)?;
                if in_file == 0 && file != *path && reader.skipped.len() == skipped {
                    empty.push(file);
                }
                found += in_file;
            }
            ensure!(found > 0, "{}: there is no Kubernetes object in it", printable(path));
            // With no host, this is never taken for the address of another cluster.
            urls.push(format!("file://{}", printable(&path::absolute(path)?)));
        }
        let catalog = Catalog::new(reader.manifests)?;
        for place in reader.skipped {
            tracing::warn!("{place}: skipped, since it is not a Kubernetes object");
        }
        for file in empty {
            tracing::warn!("{}: skipped, since it is empty", printable(&file));
        }
        let server = urls.join(",");
        let objects = catalog.count();
        tracing::info!(objects, "serving the files at {server}, and no cluster");
        Ok(Self {
            context: CONTEXT.into(),
            is_static: true,
            ..Self::new(service::client(catalog), server)
        })
    }
}
