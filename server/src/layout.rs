//! Keeps imports running one way: each module may import only from those before it in its list.

use std::{fs, path::Path};

const ORDERS: [(&str, &str); 3] = [
    ("", "model config quota store upstream registry auth read queue net api cli"),
    (
        "queue",
        "retry definition failures schedule trigger state processes writes item mapping source \
         hints running worker access queues",
    ),
    ("cli", "flags check_config rbac serve"),
];

/// Imports that the order would allow, but that would tie together what must stay apart.
const FORBIDDEN: [(&str, &str); 7] = [
    ("auth", "registry"),
    ("api/admin", "api/grpc"),
    ("api/admin", "api/kube"),
    ("api/grpc", "api/admin"),
    ("api/grpc", "api/kube"),
    ("api/kube", "api/admin"),
    ("api/kube", "api/grpc"),
];

/// Every module's path, such as `queue/state`, with the paths that it imports.
fn modules(folder: &Path, prefix: &str) -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = format!("{prefix}{}", file.file_stem().unwrap().display());
        if file.is_dir() {
            found.extend(modules(&file, &format!("{module}/")));
        } else if !["lib", "main", "layout"].contains(&&*module) {
            let imports = imports(&module, &fs::read_to_string(file).unwrap());
            found.push((module, imports));
        }
    }
    found
}

/// The paths that start with `crate` or `super` in a module's code, made absolute.
fn imports(module: &str, source: &str) -> Vec<String> {
    // In a module of tests within the file, `super` means the file itself.
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().filter_map(|line| line.split("//").next()).collect();
    let spaced = code.replace("::", " / ").replace('{', " { ").replace('}', " } ");
    let spaced = spaced.replace([',', ';', '(', ')', '<', '>', '&'], " , ");
    let mut found = Vec::new();
    // The path so far, and the paths that the open braces continue.
    let mut path: Option<Vec<&str>> = None;
    let mut groups = Vec::new();
    let mut continues = false;
    for token in spaced.split_whitespace() {
        match (token, &mut path) {
            ("/", _) => {}
            ("crate", _) => path = Some(Vec::new()),
            ("super", _) => _ = path.get_or_insert_with(|| module.split('/').collect()).pop(),
            ("{", Some(start)) if continues => groups.push(start.clone()),
            (_, Some(_)) if !continues || token == "}" || token == "," => {
                // After a trailing comma there is no further path.
                found.extend(path.take().filter(|_| !continues).map(|path| path.join("/")));
                if token == "}" {
                    groups.pop();
                }
                path = groups.last().filter(|_| token == ",").cloned();
            }
            (",", None) => path = groups.last().cloned(),
            ("}", None) => _ = groups.pop(),
            (name, Some(path)) => path.push(name),
            (_, None) => {}
        }
        continues = path.is_some() && matches!(token, "/" | "{" | ",");
    }
    found
}

/// The name below `parent` of the module that `path` is in.
fn child<'a>(parent: &str, path: &'a str) -> Option<&'a str> {
    let rest =
        if parent.is_empty() { path } else { path.strip_prefix(parent)?.strip_prefix('/')? };
    rest.split('/').next()
}

fn is_allowed(module: &str, import: &str) -> bool {
    let runs_down = |(parent, order): (&str, &str)| {
        let place = |name| order.split(' ').position(|listed| listed == name);
        match (child(parent, module), child(parent, import)) {
            (Some(own), Some(other)) => place(other).is_some() && place(other) <= place(own),
            _ => true,
        }
    };
    let forbids = |(from, to): (&str, &str)| module.starts_with(from) && import.starts_with(to);
    ORDERS.into_iter().all(runs_down) && !FORBIDDEN.into_iter().any(forbids)
}

#[test]
fn imports_run_one_way() {
    let mut wrong = Vec::new();
    for (module, imports) in modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "") {
        let refused = imports.into_iter().filter(|import| !is_allowed(&module, import));
        wrong.extend(refused.map(|import| format!("{module} imports {import}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_import_that_runs_the_wrong_way_is_found_however_it_is_written() {
    for (module, source, refused) in [
        ("store/log", "use crate::{model::{Key, Scope}, read::View};", "read/View"),
        ("auth", "fn f(r: &crate::registry::Registry) {}", "registry/Registry"),
        ("queue/state", "use super::{retry::Limiter, worker::Worker};", "queue/worker/Worker"),
        ("queue/state", "use super::Queues;", "queue/Queues"),
        ("api/admin/metrics", "use super::super::grpc;", "api/grpc"),
    ] {
        let mut found = imports(module, source);
        found.retain(|import| !is_allowed(module, import));
        assert_eq!(found, [refused], "{source}");
    }
}
