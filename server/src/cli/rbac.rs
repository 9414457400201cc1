//! `informerd rbac`: the least Roles and ClusterRole that a config needs, with their bindings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::flags::{Caches, Cluster};
use crate::{
    auth::ResourceAttributes,
    config::{CacheConfig, Config},
    model::{Deadline, Namespaces, Reason, Resource},
    registry::Registry,
    upstream::Crd,
};

const API_GROUP: &str = "rbac.authorization.k8s.io";

/// Stands for `${NODE_NAME}`, which differs from one pod to the next.
const ANY_NODE: &str = "any-informerd-node";

#[derive(clap::Args)]
pub struct Args {
    /// The ServiceAccount that informerd runs as
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = pair::<':'>)]
    service_account: (String, String),
    #[command(flatten)]
    caches: Caches,
    /// Add what `serve --auth` needs to check callers
    #[arg(long)]
    auth: bool,
    /// Add what a queue needs to hold this Lease [repeatable]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = pair::<'/'>)]
    lease: Vec<(String, String)>,
    /// Ask no cluster what the names mean; each must then be GROUP/VERSION/PLURAL or v1/PLURAL
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    cluster: Cluster,
}

fn pair<const SEPARATOR: char>(text: &str) -> Result<(String, String), String> {
    match text.split(SEPARATOR).collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok((namespace.into(), name.into()))
        }
        _ => Err(format!("expected NAMESPACE{SEPARATOR}NAME")),
    }
}

/// The manifests, as YAML.
pub async fn run(args: Args) -> anyhow::Result<String> {
    let caches = load(args.caches, &args.service_account.0)?;
    let resources = if args.offline || caches.is_empty() {
        caches.iter().map(|cache| as_written(&cache.resource)).collect::<Result<_, _>>()?
    } else {
        discover(args.cluster, &caches).await?
    };
    let mut permissions = BTreeSet::new();
    for (cache, resource) in caches.iter().zip(&resources) {
        permissions.extend(to_cache(cache, resource)?);
    }
    permissions.extend(
        args.lease
            .iter()
            .flat_map(|(namespace, name)| ResourceAttributes::to_lead(namespace, name)),
    );
    if args.auth {
        permissions.insert(ResourceAttributes::builtin(
            "create",
            "authentication.k8s.io",
            "tokenreviews",
        ));
        permissions.insert(ResourceAttributes::builtin(
            "create",
            "authorization.k8s.io",
            "subjectaccessreviews",
        ));
    }
    ensure!(!permissions.is_empty(), "nothing to grant: pass --config or --cache");
    let documents = roles(&permissions).into_iter().flat_map(|(namespace, rules)| {
        manifests(namespace, &rules, &args.service_account).map(|m| serde_saphyr::to_string(&m))
    });
    Ok(documents.collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

/// The caches. The two variables that the sidecar's manifest sets need not be set here.
fn load(mut flags: Caches, pod_namespace: &str) -> anyhow::Result<Vec<CacheConfig>> {
    let lookup = |name: &str| {
        std::env::var(name).ok().or_else(|| match name {
            "POD_NAMESPACE" => Some(pod_namespace.into()),
            "NODE_NAME" => Some(ANY_NODE.into()),
            _ => None,
        })
    };
    let mut caches = match flags.config.take() {
        Some(file) => Config::load_with(&file, &lookup)?.caches,
        None => Vec::new(),
    };
    caches.extend(flags.load()?.caches);
    Ok(caches)
}

async fn discover(cluster: Cluster, caches: &[CacheConfig]) -> anyhow::Result<Vec<Resource>> {
    let stop = CancellationToken::new();
    let registry =
        Registry::start(cluster.connect().await?, Config::default(), false, stop.clone());
    let _stop = stop.drop_guard();
    let mut resources = Vec::new();
    for cache in caches {
        match registry.resolve(&cache.resource, Deadline::new(None)).await {
            Ok(named) => resources.push(Resource::clone(&named.resource)),
            Err(error) if cache.optional && error.reason == Reason::NotServed => {
                resources.push(not_yet_served(&cache.resource)?);
            }
            Err(error) => bail!("{error} (--offline needs no cluster)"),
        }
    }
    Ok(resources)
}

/// The resource of an optional cache whose CRD is not installed. A rule has no version.
fn not_yet_served(spelling: &str) -> anyhow::Result<Resource> {
    let in_full = match spelling.split_once('.') {
        Some((plural, group)) if !spelling.contains('/') => format!("{group}/v1/{plural}"),
        _ => spelling.to_owned(),
    };
    as_written(&in_full).ok().with_context(|| {
        format!(
            "the cluster does not serve the optional {spelling:?} yet: write it as PLURAL.GROUP"
        )
    })
}

fn as_written(spelling: &str) -> anyhow::Result<Resource> {
    let is_plural =
        |word: &str| word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let (group, version, plural) = match spelling.split('/').collect::<Vec<_>>()[..] {
        ["v1", plural] => Some(("", "v1", plural)),
        [group, version, plural] => Some((group, version, plural)),
        _ => None,
    }
    .filter(|(.., plural)| !plural.is_empty() && is_plural(plural))
    .with_context(|| {
        format!("with --offline, write {spelling:?} as GROUP/VERSION/PLURAL or v1/PLURAL")
    })?;
    let (group, version, plural) = (group.to_lowercase(), version.into(), plural.into());
    Ok(Resource {
        group,
        version,
        plural,
        namespaced: true,
        watchable: true,
        ..Resource::default()
    })
}

fn to_cache(cache: &CacheConfig, resource: &Resource) -> anyhow::Result<Vec<ResourceAttributes>> {
    let scope = &cache.scope;
    ensure!(resource.watchable, "{resource} cannot be listed and watched");
    ensure!(
        resource.namespaced || scope.namespaces == Namespaces::All,
        "{resource} is cluster-scoped: give its cache no namespaces"
    );
    let fields = scope.fields.bind(&resource.group, &resource.plural, resource.namespaced)?;
    // The pods of all nodes share one account, so a name that follows the node could be any.
    let name = fields.name().filter(|name| !name.contains(ANY_NODE)).unwrap_or("");
    let mut permissions = Vec::new();
    for verb in ["list", "watch"] {
        let permission = |namespace| ResourceAttributes::new(verb, resource, namespace, name);
        match &scope.namespaces {
            Namespaces::All => permissions.push(permission("")),
            Namespaces::Listed(names) => {
                ensure!(
                    !names.iter().any(|name| name.contains(ANY_NODE)),
                    "the namespaces of {resource} depend on NODE_NAME: set it in the environment"
                );
                permissions.extend(names.iter().map(|name| permission(name)))
            }
            // A Role can't follow a label.
            Namespaces::Selected(_) => {
                permissions
                    .extend([permission(""), ResourceAttributes::builtin(verb, "", "namespaces")]);
            }
        }
    }
    // Only a read of the CRD can prove that a resource which is no longer served is gone.
    permissions.extend(Crd::name(resource).map(|name| ResourceAttributes {
        name,
        ..ResourceAttributes::builtin("get", "apiextensions.k8s.io", "customresourcedefinitions")
    }));
    Ok(permissions)
}

/// The rules of each namespace, "" being the cluster, without what a wider permission implies.
fn roles(permissions: &BTreeSet<ResourceAttributes>) -> BTreeMap<&str, Vec<Value>> {
    let implies = |wide: &ResourceAttributes, narrow: &ResourceAttributes| {
        (wide.verb, &wide.group, &wide.resource) == (narrow.verb, &narrow.group, &narrow.resource)
            && (wide.namespace.is_empty() || wide.namespace == narrow.namespace)
            && (wide.name.is_empty() || wide.name == narrow.name)
    };
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for permission in permissions {
        if !permissions
            .iter()
            .any(|other| implies(other, permission) && !implies(permission, other))
        {
            let ResourceAttributes { verb, group, resource, namespace, name, .. } = permission;
            verbs.entry((namespace.as_str(), group, resource, name)).or_default().insert(verb);
        }
    }
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for ((namespace, group, resource, name), verbs) in verbs {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if !name.is_empty() {
            rule["resourceNames"] = json!([name]);
        }
        roles.entry(namespace).or_default().push(rule);
    }
    roles
}

/// A role and its binding, named for the account so that two installations don't collide.
fn manifests(namespace: &str, rules: &[Value], (home, account): &(String, String)) -> [Value; 2] {
    let name = format!("informerd:{home}:{account}");
    let (kind, metadata) = match namespace {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let api_version = format!("{API_GROUP}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": API_GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
        }),
    ]
}
