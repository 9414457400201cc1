//! The resources that Kubernetes 1.34 serves by default and can list. An end-to-end test compares
//! them with a real apiserver's.

/// A line for each group, in the apiserver's order of priority. After the group's name and its
/// versions come its kinds. A `*` marks one that is cluster-scoped, and short names follow a `:`.
const GROUPS: &str = "\
/v1 *ComponentStatus:cs ConfigMap:cm Endpoints:ep Event:ev LimitRange:limits *Namespace:ns \
    *Node:no PersistentVolumeClaim:pvc *PersistentVolume:pv Pod:po PodTemplate \
    ReplicationController:rc ResourceQuota:quota Secret ServiceAccount:sa Service:svc
apiregistration.k8s.io/v1 *APIService
apps/v1 ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts
events.k8s.io/v1 Event:ev
autoscaling/v2,v1 HorizontalPodAutoscaler:hpa
batch/v1 CronJob:cj Job
certificates.k8s.io/v1 *CertificateSigningRequest:csr
networking.k8s.io/v1 *IngressClass Ingress:ing *IPAddress:ip NetworkPolicy:netpol *ServiceCIDR
policy/v1 PodDisruptionBudget:pdb
rbac.authorization.k8s.io/v1 *ClusterRoleBinding *ClusterRole RoleBinding Role
storage.k8s.io/v1 *CSIDriver *CSINode CSIStorageCapacity *StorageClass:sc *VolumeAttachment \
    *VolumeAttributesClass:vac
admissionregistration.k8s.io/v1 *MutatingWebhookConfiguration *ValidatingAdmissionPolicy \
    *ValidatingAdmissionPolicyBinding *ValidatingWebhookConfiguration
apiextensions.k8s.io/v1 *CustomResourceDefinition:crd,crds
scheduling.k8s.io/v1 *PriorityClass:pc
coordination.k8s.io/v1 Lease
node.k8s.io/v1 *RuntimeClass
discovery.k8s.io/v1 EndpointSlice
resource.k8s.io/v1 *DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice
flowcontrol.apiserver.k8s.io/v1 *FlowSchema *PriorityLevelConfiguration";

/// One kind of the table. Its plural follows the usual rule.
pub struct BuiltIn {
    pub group: &'static str,
    /// The preferred one is first.
    pub versions: Vec<&'static str>,
    pub kind: &'static str,
    pub short_names: Vec<&'static str>,
    pub namespaced: bool,
}

pub fn all() -> impl Iterator<Item = BuiltIn> {
    let groups = GROUPS.lines().filter_map(|line| {
        let (api, kinds) = line.split_once(' ')?;
        Some((api.split_once('/')?, kinds))
    });
    groups.flat_map(|((group, versions), kinds)| {
        kinds.split(' ').map(move |entry| {
            let (kind, short_names) = entry.split_once(':').unwrap_or((entry, ""));
            BuiltIn {
                group,
                versions: versions.split(',').collect(),
                kind: kind.trim_start_matches('*'),
                short_names: short_names.split_terminator(',').collect(),
                namespaced: !kind.starts_with('*'),
            }
        })
    })
}
