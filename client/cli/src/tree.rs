//! tree: what an object owns, level by level, from the `owner` index.
//!
//! An object does not say which resources hold its children, and searching them all would start a
//! cache for each. So the search covers what informerd caches already, and what is usual for the
//! owner's kind.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use futures::{StreamExt, stream};
use informerd_client::{Error, Object, Query};

use crate::{
    context::Cluster,
    exit::Usage,
    output::{NONE, Table, print, row},
    print::Summary,
    selection::Selection,
    target,
    warn::{self, LeftOut},
};

const FIELDS: [&str; 2] = [".metadata.creationTimestamp", ".metadata.ownerReferences[*].uid"];
/// As many as one lookup may have.
const MAX_VALUES: usize = 10_000;
const CONCURRENT_LOOKUPS: usize = 8;

#[derive(clap::Args)]
pub struct Tree {
    /// The owner, such as deploy/web
    #[arg(value_name = "KIND/NAME")]
    owner: String,
    /// The owner's name, after a KIND that has none
    name: Option<String>,
    /// The namespace [default: that of the kubeconfig's context or the pod, else default]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Search only these, joined by commas [default: what is cached, and what such owners usually own]
    #[arg(long, value_name = "RESOURCES", value_delimiter = ',')]
    resources: Vec<String>,
    /// Search what the caches hold, where that is less than the owner's namespace
    #[arg(long)]
    cached_scope: bool,
    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,
}

#[derive(Clone)]
struct Node {
    object: Object,
    summary: Summary,
}

impl Node {
    fn new(object: Object) -> Self {
        Self { summary: Summary::of(&object), object }
    }
}

/// Each owner's UID, with its children in the order in which they are printed.
type Children = HashMap<String, BTreeMap<[String; 2], Node>>;

impl Tree {
    pub async fn execute(&self, cluster: &Cluster) -> Result<()> {
        let root = self.root(cluster).await?;
        let children = self.search(cluster, &root).await?;
        let header = (!self.no_headers).then(|| row([&"NAMESPACE", &"NAME", &"AGE"]));
        let mut rows = Vec::from_iter(header);
        draw(&root, ["", ""], &children, &mut HashSet::new(), &mut rows);
        if !root.object.namespace().is_empty() {
            // A namespaced object owns nothing outside its namespace.
            rows.iter_mut().for_each(|row| _ = row.remove(0));
        }
        print(&Table::default().render(&rows))
    }

    async fn root(&self, cluster: &Cluster) -> Result<Node> {
        let targets = target::parse(&self.owner, self.name.as_slice())?;
        let one = targets.as_array().and_then(|[target]| Some((target, target.name.as_ref()?)));
        let Some((target, name)) = one else {
            return Err(Usage("tree takes one object, as KIND/NAME".into()).into());
        };
        let selection = Selection {
            namespace: self.namespace.clone(),
            cached_scope: self.cached_scope,
            ..Selection::default()
        };
        let fetch = async |query: Query| cluster.client.get(&query.fields(FIELDS), name).await;
        let (found, place) = selection.call(cluster, &target.resource, fetch).await?;
        warn::about(&found.state);
        Ok(Node::new(found.object.ok_or_else(|| target.absent(&place))?))
    }

    async fn search(&self, cluster: &Cluster, root: &Node) -> Result<Children> {
        let namespace = root.object.namespace();
        let is_chosen = !self.resources.is_empty();
        let always =
            if is_chosen { self.resources.clone() } else { cached(cluster, namespace).await? };
        let mut children = Children::new();
        let mut left_out = LeftOut::default();
        let mut seen = HashSet::from([root.object.uid().to_owned()]);
        let mut level = vec![root.clone()];
        while !level.is_empty() {
            let mut resources: BTreeSet<&str> = always.iter().map(String::as_str).collect();
            if !is_chosen {
                resources.extend(level.iter().flat_map(|node| usual_children(&node.summary)));
            }
            resources.retain(|resource| !left_out.contains(resource));
            let uids: Vec<_> = level.drain(..).map(|node| node.object.uid().to_owned()).collect();
            let lookups = stream::iter(resources)
                .map(async |it| (it, self.owned(cluster, it, namespace, &uids).await));
            for (resource, result) in lookups.buffered(CONCURRENT_LOOKUPS).collect::<Vec<_>>().await
            {
                let owned = match result {
                    Err(error) if is_chosen => return Err(error.into()),
                    Err(error) => left_out.add(resource, error).map(|()| Vec::new())?,
                    Ok(owned) => owned,
                };
                for node in owned.into_iter().filter(|it| seen.insert(it.object.uid().into())) {
                    let place =
                        [node.summary.qualify(node.object.name()), node.object.namespace().into()];
                    for owner in node.summary.metadata.owner_references.iter().flatten() {
                        children
                            .entry(owner.uid.clone())
                            .or_default()
                            .insert(place.clone(), node.clone());
                    }
                    level.push(node);
                }
            }
        }
        left_out.warn();
        Ok(children)
    }

    /// The objects of `resource` that have one of the `owners`.
    async fn owned(
        &self,
        cluster: &Cluster,
        resource: &str,
        namespace: &str,
        owners: &[String],
    ) -> Result<Vec<Node>, Error> {
        let query = Query::new(resource).namespace(namespace).cached_scope(self.cached_scope);
        let query = query.fields(FIELDS);
        let mut owned = Vec::new();
        for owners in owners.chunks(MAX_VALUES) {
            let list = match cluster.client.get_by_index(&query, "owner", owners).await {
                Err(error) if error.reason() == Some("CLUSTER_SCOPED") => break,
                result => result?,
            };
            warn::about(&list.state);
            owned.extend(list.objects.into_iter().map(Node::new));
        }
        Ok(owned)
    }
}

/// The resources that have a synced cache for `namespace`, or for any if that is empty.
async fn cached(cluster: &Cluster, namespace: &str) -> Result<Vec<String>, Error> {
    let mut caches = cluster.client.status().await?.caches;
    caches.retain(|cache| {
        let namespaces = cache.scope.as_ref().map_or(&[][..], |scope| &scope.namespaces);
        let covers = namespaces.is_empty() || namespaces.iter().any(|own| own == namespace);
        cache.objects > 0 && (covers || namespace.is_empty())
    });
    Ok(caches.into_iter().map(|cache| cache.resource).collect())
}

/// Resources are spelled as in `Status`, so that none is searched twice.
fn usual_children(owner: &Summary) -> &'static [&'static str] {
    match (owner.group(), owner.kind.as_str()) {
        ("apps", "Deployment") => &["apps/v1/replicasets"],
        ("apps", "StatefulSet" | "DaemonSet") => &["v1/pods", "apps/v1/controllerrevisions"],
        ("batch", "CronJob") => &["batch/v1/jobs"],
        ("apps", "ReplicaSet") | ("batch", "Job") | ("", "ReplicationController") => &["v1/pods"],
        ("", "Service") => &["discovery.k8s.io/v1/endpointslices"],
        ("" | "apps" | "discovery.k8s.io" | "networking.k8s.io", _) => &[],
        // What operators most often make.
        _ => &[
            "apps/v1/daemonsets",
            "apps/v1/deployments",
            "apps/v1/statefulsets",
            "batch/v1/cronjobs",
            "batch/v1/jobs",
            "v1/configmaps",
            "v1/persistentvolumeclaims",
            "v1/pods",
            "v1/services",
        ],
    }
}

/// Adds the rows of `node` and of what it owns. `branch` goes before its own name, and `trunk`
/// before those below it. An object with several owners shows its children under the first alone.
fn draw<'a>(
    node: &'a Node,
    [branch, trunk]: [&str; 2],
    children: &'a Children,
    drawn: &mut HashSet<&'a str>,
    rows: &mut Vec<Vec<String>>,
) {
    let Node { object, summary } = node;
    let namespace = Some(object.namespace()).filter(|it| !it.is_empty()).unwrap_or(NONE);
    let name = format!("{branch}{}", summary.qualify(object.name()));
    rows.push(row([&namespace, &name, &summary.age()]));
    let Some(owned) = children.get(object.uid()).filter(|_| drawn.insert(object.uid())) else {
        return;
    };
    for (place, child) in owned.values().enumerate() {
        let lines = if place + 1 == owned.len() { ["└─", "  "] } else { ["├─", "│ "] };
        let [branch, trunk] = lines.map(|line| format!("{trunk}{line}"));
        draw(child, [&branch, &trunk], children, drawn, rows);
    }
}
