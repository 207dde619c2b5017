# In a cluster without Machines, such as one of kubeadm or Talos, for its serving certificates.
namespace: machine-approver
createNamespace: true
openshift: false
# Absent here. Cluster API Machines, if this cluster has any, are most likely another cluster's.
machines:
  apiGroups: [machine.openshift.io]
  namespace: ""
workloadCluster:
  remote: false
hostNetwork: true
# A managed cluster shows no control-plane hosts.
controlPlaneHosts: preferred
apiServer:
  host: ""
  port: 6443
config:
  nodeRecovery:
    mode: guarded
  servingPolicy: {}
guards:
  machineSetLabels: false
  deleteMark: false
