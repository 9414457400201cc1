//! Finds and merges kubeconfig files, and chooses a context, as client-go's `clientcmd` does.

mod file;
#[cfg(test)]
mod tests;
mod validate;

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use file::File;
pub(crate) use file::{Cluster, Exec, User};

use crate::{SetupError, Url};

/// A cluster, and the user to be there.
pub struct Context {
    /// The context's name in the kubeconfig. Empty with a pod's service account.
    pub name: String,
    pub server: Url,
    pub(crate) namespace: Option<String>,
    pub(crate) cluster: Cluster,
    pub(crate) user: User,
}

/// Where the process's environment says that a cluster may be found.
struct Environment {
    /// `KUBECONFIG`, unless it is empty.
    kubeconfig: Option<OsString>,
    home: Option<PathBuf>,
    /// The host and the port of the cluster that this pod runs in.
    service: Option<(String, String)>,
    service_account: PathBuf,
}

impl Context {
    /// Reads `file`, else those of `KUBECONFIG`, else `~/.kube/config`, and chooses the context
    /// `name`, else the current one. An empty value counts as none. Only if nothing names a file
    /// or a context does it fall back to the pod's service account.
    pub fn load(file: Option<&Path>, name: Option<&str>) -> Result<Self, SetupError> {
        Environment::of_process().load(file, name)
    }

    /// The namespace of the current context, else the pod's. The context need not be usable.
    pub fn default_namespace() -> Option<String> {
        let environment = Environment::of_process();
        match read_all(&environment.paths(None)).ok().flatten() {
            Some(File { current_context: Some(name), mut contexts, .. }) => {
                contexts.remove(&name)?.namespace
            }
            _ => environment.in_cluster()?.namespace,
        }
    }

    /// The namespace that the context names, or the pod's.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Whether this is the pod's own cluster and service account.
    pub fn is_in_cluster(&self) -> bool {
        self.name.is_empty()
    }

    /// The same cluster, with no credentials of any kind.
    pub(crate) fn anonymous(&self) -> Self {
        let mut server = self.server.clone();
        server.login = None;
        Self {
            name: self.name.clone(),
            server,
            namespace: self.namespace.clone(),
            cluster: self.cluster.clone(),
            user: User::default(),
        }
    }

    fn choose(mut merged: File, name: String) -> Result<Self, String> {
        let Some(context) = merged.contexts.remove(&name) else {
            return Err(format!("it has no context {name:?}"));
        };
        let Some(cluster) = merged.clusters.remove(&context.cluster) else {
            let cluster = context.cluster;
            return Err(format!("it lacks the cluster {cluster:?} of the context {name:?}"));
        };
        // For kubectl too, a user who is not defined is one with no credentials.
        let user = merged.users.remove(&context.user).unwrap_or_default();
        let server = validate::cluster(&cluster)
            .map_err(|why| format!("the cluster {:?} {why}", context.cluster))?;
        validate::user(&user).map_err(|why| format!("the user {:?} {why}", context.user))?;
        Ok(Self { name, server, namespace: context.namespace, cluster, user })
    }
}

/// Merges the files. `None` if none of them exists.
fn read_all(paths: &[PathBuf]) -> Result<Option<File>, SetupError> {
    let mut files = Vec::new();
    for path in paths {
        let read = File::read(path);
        files.extend(read.map_err(|why| SetupError::Kubeconfig(format!("{path:?}: {why}")))?);
    }
    Ok(files.into_iter().reduce(File::merge))
}

impl Environment {
    fn of_process() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            kubeconfig: env::var_os("KUBECONFIG").filter(|value| !value.is_empty()),
            home: env::home_dir(),
            service: variable("KUBERNETES_SERVICE_HOST").zip(variable("KUBERNETES_SERVICE_PORT")),
            service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
        }
    }

    fn paths(&self, file: Option<&Path>) -> Vec<PathBuf> {
        match (file, &self.kubeconfig) {
            (Some(file), _) => vec![file.to_owned()],
            (None, Some(list)) => env::split_paths(list).collect(),
            (None, None) => self.home.iter().map(|home| home.join(".kube/config")).collect(),
        }
    }

    fn load(&self, file: Option<&Path>, name: Option<&str>) -> Result<Context, SetupError> {
        let file = file.filter(|file| !file.as_os_str().is_empty());
        let paths = self.paths(file);
        let merged = read_all(&paths)?;
        let name = name.filter(|name| !name.is_empty()).map(str::to_owned);
        let name = name.or_else(|| merged.as_ref()?.current_context.clone());
        let asked_for_a_file = file.is_some() || self.kubeconfig.is_some();
        if name.is_none()
            && !asked_for_a_file
            && let Some(own) = self.in_cluster()
        {
            return Ok(own);
        }
        let chosen = match (merged, name) {
            (Some(merged), Some(name)) => Context::choose(merged, name),
            (Some(_), None) => Err(format!("no current-context is set in {paths:?}")),
            (None, None) if !asked_for_a_file => return Err(SetupError::NoCluster),
            (None, _) if self.kubeconfig.is_some() && file.is_none() => {
                Err(format!("no file of KUBECONFIG exists: {paths:?}"))
            }
            (None, _) => Err(format!("there is no file {paths:?}")),
        };
        chosen.map_err(SetupError::Kubeconfig)
    }

    fn in_cluster(&self) -> Option<Context> {
        let (host, port) = self.service.as_ref()?;
        let host = if host.contains(':') { &format!("[{host}]") } else { host };
        let token = Some(self.service_account.join("token")).filter(|token| token.is_file())?;
        let authority = self.service_account.join("ca.crt");
        let namespace = fs::read_to_string(self.service_account.join("namespace")).ok();
        let namespace = namespace.map(|text| text.trim().to_owned());
        Some(Context {
            name: String::new(),
            server: Url::parse(&format!("https://{host}:{port}"))?,
            namespace: namespace.filter(|namespace| !namespace.is_empty()),
            cluster: Cluster { certificate_authority: Some(authority), ..Cluster::default() },
            user: User { token_file: Some(token), ..User::default() },
        })
    }
}
