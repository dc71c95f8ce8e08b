# shellcheck shell=bash disable=SC2154 # lab.sh and common.sh set the variables
# The cluster's authority, and a certificate and a kubeconfig for each of its parts.

new_key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1"; }

identity() { # PATH SUBJECT [ALT_NAMES]: writes PATH.key, PATH.crt and the kubeconfig PATH.conf
  new_key "$1.key"
  openssl req -x509 -days 365 -key "$1.key" -subj "$2" -CA "$lab/ca.crt" -CAkey "$lab/ca.key" -out "$1.crt" \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    ${3:+-addext "subjectAltName=$3"}
  cat >"$1.conf" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://10.200.0.1:6443", certificate-authority: ca.crt}}]
users: [{name: lab, user: {client-certificate: ${1##*/}.crt, client-key: ${1##*/}.key}}]
END
}

make_credentials() (
  local node etc=$lab/control/root/etc/kubernetes api=DNS:kubernetes.default
  mkdir -p "$etc"
  umask 077
  new_key "$lab/ca.key"
  openssl req -x509 -days 365 -key "$lab/ca.key" -subj /CN=lab-ca -out "$lab/ca.crt"
  cp "$lab"/ca.{crt,key} "$etc"
  new_key "$etc/tokens.key"
  openssl pkey -in "$etc/tokens.key" -pubout -out "$etc/tokens.pub"
  identity "$lab/admin" /O=system:masters/CN=admin
  identity "$etc/apiserver" /O=system:masters/CN=apiserver \
    "IP:10.200.0.1,IP:10.96.0.1,DNS:kubernetes,$api,$api.svc,$api.svc.cluster.local"
  identity "$etc/controller-manager" /CN=system:kube-controller-manager
  identity "$etc/scheduler" /CN=system:kube-scheduler
  for node in $(nodes); do
    etc=$lab/$node/root/etc/kubernetes
    (umask 022 && mkdir -p "$etc")
    cp "$lab/ca.crt" "$etc"
    identity "$etc/kubelet" "/O=system:nodes/CN=system:node:$node" "IP:10.200.0.1${node#node},DNS:$node"
    identity "$etc/proxy" /CN=system:kube-proxy
  done
)
