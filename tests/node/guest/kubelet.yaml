# The test appends `port`.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
# There is no DNS, so a pod that dials a Service by its name needs hostAliases.
resolvConf: ""
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# A changed ConfigMap reaches its pods within this time.
syncFrequency: 15s
# The emulated processor is slow, and shares the host's.
runtimeRequestTimeout: 10m
