//! Finds the files that a path stands for.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::anyhow;

use super::place::printable;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The path itself, or the YAML and JSON files below it in the order of their names.
pub fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut walk = Walk::default();
    walk.folder(path)?;
    Ok(walk.files)
}

pub fn unreadable(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot read {}: {error}", printable(path))
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    /// The real paths of all folders so far. Links may lead to one again, even in a circle.
    seen: HashSet<PathBuf>,
}

impl Walk {
    fn folder(&mut self, path: &Path) -> anyhow::Result<()> {
        let real = path.canonicalize().map_err(|error| unreadable(path, &error))?;
        if !self.seen.insert(real) {
            return Ok(());
        }
        for entry in entries(path).map_err(|error| unreadable(path, &error))? {
            let is_wanted = EXTENSIONS.iter().any(|wanted| has_extension(&entry, wanted));
            if entry.is_dir() {
                self.folder(&entry)?;
            } else if is_wanted {
                self.files.push(entry);
            }
        }
        Ok(())
    }
}

/// A folder's entries, sorted, without hidden ones such as `.git`.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
