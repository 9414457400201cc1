//! What one caller of a shared service may use: `limits.perCaller`, and the list `callers`.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use super::{
    limits::amount,
    source::{ConfigError, Scalar, Variables},
};

/// The shares that the file sets. One that is `None` has its default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shares {
    pub max_streams: Option<usize>,
    pub max_snapshots: Option<usize>,
    pub max_queues: Option<usize>,
    pub max_keys: Option<usize>,
    pub max_indexes: Option<usize>,
    pub max_caches: Option<usize>,
    /// In thousandths of a core.
    pub cpu: Option<usize>,
    pub memory: Option<usize>,
}

impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [
            ("maxStreams", self.max_streams, ""),
            ("maxSnapshots", self.max_snapshots, ""),
            ("maxQueues", self.max_queues, ""),
            ("maxKeys", self.max_keys, ""),
            ("maxIndexes", self.max_indexes, ""),
            ("maxCaches", self.max_caches, ""),
            ("cpu", self.cpu, "m"),
            ("memory", self.memory, ""),
        ];
        let set = all
            .into_iter()
            .filter_map(|(key, value, unit)| Some(format!("{key} {}{unit}", value?)));
        f.write_str(&set.collect::<Vec<_>>().join(", "))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Section {
    username: Option<Scalar>,
    max_streams: Option<Scalar>,
    max_snapshots: Option<Scalar>,
    max_queues: Option<Scalar>,
    max_keys: Option<Scalar>,
    max_indexes: Option<Scalar>,
    max_caches: Option<Scalar>,
    cpu: Option<Scalar>,
    memory: Option<Scalar>,
}

impl Section {
    pub fn check_for_all(&self, variables: Variables) -> Result<Shares, ConfigError> {
        match &self.username {
            Some(name) => Err(ConfigError::at(
                name,
                "`perCaller` is for all: put one caller's shares under `callers`",
            )),
            None => self.check(variables),
        }
    }

    fn check(&self, variables: Variables) -> Result<Shares, ConfigError> {
        let amount = |key, scalar| variables.optional(key, scalar, amount);
        Ok(Shares {
            max_streams: amount("maxStreams", &self.max_streams)?,
            max_snapshots: amount("maxSnapshots", &self.max_snapshots)?,
            max_queues: amount("maxQueues", &self.max_queues)?,
            max_keys: amount("maxKeys", &self.max_keys)?,
            max_indexes: amount("maxIndexes", &self.max_indexes)?,
            max_caches: amount("maxCaches", &self.max_caches)?,
            cpu: variables.optional("cpu", &self.cpu, millicores)?,
            memory: amount("memory", &self.memory)?,
        })
    }
}

/// The shares by username.
pub fn check_callers(
    sections: &[Section],
    variables: Variables,
) -> Result<BTreeMap<String, Shares>, ConfigError> {
    let mut callers = BTreeMap::new();
    for (number, section) in sections.iter().enumerate() {
        let Some(scalar) = &section.username else {
            return Err(ConfigError::anywhere(&format!("callers[{number}] needs a `username`")));
        };
        let name = variables.parse("username", scalar, username)?;
        if callers.insert(name, section.check(variables)?).is_some() {
            return Err(ConfigError::at(scalar, "username: it is listed twice; keep one entry"));
        }
    }
    Ok(callers)
}

fn username(text: &str) -> Result<String, &'static str> {
    let account = text
        .strip_prefix("system:serviceaccount:")
        .map(|rest| rest.split(':').filter(|part| !part.is_empty()).count());
    if text.is_empty() || account.is_some_and(|parts| parts != 2) {
        return Err("write it as the apiserver does, such as system:serviceaccount:NAMESPACE:NAME");
    }
    if text.contains('*') {
        return Err("there are no wildcards: list each caller, or use limits.perCaller");
    }
    Ok(text.to_owned())
}

fn millicores(text: &str) -> Result<usize, String> {
    let (digits, unit) = text.strip_suffix('m').map_or((text, 1000.0), |digits| (digits, 1.0));
    match digits.parse::<f64>().map(|number| (number * unit).round()) {
        Ok(millicores) if (1.0..=1e6).contains(&millicores) => Ok(millicores as usize),
        _ => Err(format!("`{text}` is not a number of cores from 1m to 1000, such as 250m or 2")),
    }
}
