# shellcheck shell=bash
# A Kubernetes cluster of one node, in the namespaces that with-engine makes. It reads the image from its input.
# Nothing here enforces network policies or pods' resource limits.
set -euo pipefail
api=10.96.0.1
hostname test
for dir in /run /var/lib /var/log /opt; do mount -t tmpfs tmpfs $dir; done
mount --make-rshared /
ip link set lo up
ip link add node type veth peer name peer
# Without a service proxy, the API server holds its service's address itself.
ip address add $api/24 dev node
ip link set node up
ip link set peer up

openssl genrsa -out accounts.key 2048
echo 'token,admin,1,system:masters' >tokens.csv
etcd --data-dir /run/etcd --unsafe-no-fsync >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --secure-port 443 \
  --advertise-address $api --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 \
  --token-auth-file tokens.csv --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --service-account-issuer https://$api >apiserver.log 2>&1 &
kubectl config set-cluster test --server https://$api --certificate-authority "$PWD/certificates/apiserver.crt"
kubectl config set-credentials admin --token token
kubectl config set-context test --cluster test --user admin
kubectl config use-context test

mkdir cni
cat >cni/pods.conflist <<END
{"cniVersion": "0.3.1", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$TEST_IMAGE"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
END
containerd --config containerd.toml >containerd.log 2>&1 &
until ctr version; do sleep 0.2; done </dev/null
ctr --namespace k8s.io images import -

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
resolvConf: ""
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
until kubectl get --raw /readyz; do sleep 0.5; done
kubelet --config kubelet.yaml --root-dir "$PWD/kubelet" --kubeconfig "$KUBECONFIG" --node-ip $api >kubelet.log 2>&1 &
alone=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
kube-scheduler "${alone[@]}" >scheduler.log 2>&1 &
kube-controller-manager "${alone[@]}" --root-ca-file certificates/apiserver.crt >controllers.log 2>&1 &
touch started
wait
