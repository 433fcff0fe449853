# What real releases of kubeadm wrote for `kubeadm init phase control-plane all` and `etcd local`, with the
# configuration as `kubeadm config migrate` completes it. A mount is name:hostPath:mountPath.
v1.18.8 pods:
  configuration:
    {
      apiServer: { timeoutForControlPlane: 4m0s },
      apiVersion: kubeadm.k8s.io/v1beta2,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: { type: CoreDNS },
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: k8s.gcr.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.18.8,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      scheduler: {},
    }
  pods:
    etcd:
      image: k8s.gcr.io/etcd:3.4.3-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --initial-advertise-peer-urls=https://192.0.2.10:2380 --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: k8s.gcr.io/kube-apiserver:v1.18.8
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --insecure-port=0 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-key-file=/etc/kubernetes/pki/sa.pub --service-cluster-ip-range=10.96.0.0/12
        --tls-cert-file=/etc/kubernetes/pki/apiserver.crt --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: k8s.gcr.io/kube-controller-manager:v1.18.8
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --node-cidr-mask-size=24 --port=0 --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --root-ca-file=/etc/kubernetes/pki/ca.crt --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12
        --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: k8s.gcr.io/kube-scheduler:v1.18.8
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true --port=0
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.21.2 pods:
  configuration:
    {
      apiServer: { timeoutForControlPlane: 4m0s },
      apiVersion: kubeadm.k8s.io/v1beta2,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: { type: CoreDNS },
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: k8s.gcr.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.21.2,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      scheduler: {},
    }
  pods:
    etcd:
      image: k8s.gcr.io/etcd:3.4.13-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --initial-advertise-peer-urls=https://192.0.2.10:2380 --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: k8s.gcr.io/kube-apiserver:v1.21.2
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --insecure-port=0 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: k8s.gcr.io/kube-controller-manager:v1.21.2
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --port=0 --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: k8s.gcr.io/kube-scheduler:v1.21.2
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true --port=0
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.23.6 pods:
  configuration:
    {
      apiServer: { timeoutForControlPlane: 4m0s },
      apiVersion: kubeadm.k8s.io/v1beta3,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: k8s.gcr.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.23.6,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      scheduler: {},
    }
  pods:
    etcd:
      image: k8s.gcr.io/etcd:3.5.1-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --initial-advertise-peer-urls=https://192.0.2.10:2380 --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: k8s.gcr.io/kube-apiserver:v1.23.6
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: k8s.gcr.io/kube-controller-manager:v1.23.6
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: k8s.gcr.io/kube-scheduler:v1.23.6
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.25.3 pods:
  configuration:
    {
      apiServer: { timeoutForControlPlane: 4m0s },
      apiVersion: kubeadm.k8s.io/v1beta3,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.25.3,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      scheduler: {},
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.5.4-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s --initial-advertise-peer-urls=https://192.0.2.10:2380
        --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.25.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.25.3
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.25.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.30.3 args:
  configuration:
    {
      apiServer: { extraArgs: { authorization-mode: "Node,RBAC,Webhook", enable-admission-plugins: AlwaysPullImages } },
      apiVersion: kubeadm.k8s.io/v1beta3,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      etcd:
        {
          local:
            {
              dataDir: /var/lib/etcd,
              extraArgs: { advertise-client-urls: https://etcd.test:2379, listen-metrics-urls: http://0.0.0.0:2381 },
            },
        },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.30.3,
      networking: { dnsDomain: cluster.local, serviceSubnet: 10.96.0.0/12 },
      scheduler: { extraArgs: { bind-address: 0.0.0.0 } },
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.5.12-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://etcd.test:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s --initial-advertise-peer-urls=https://192.0.2.10:2380
        --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://0.0.0.0:2381 --listen-peer-urls=https://192.0.2.10:2380
        --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
        --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000 --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.30.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC,Webhook
        --client-ca-file=/etc/kubernetes/pki/ca.crt --enable-admission-plugins=AlwaysPullImages --enable-bootstrap-token-auth=true
        --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
        --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key --etcd-servers=https://etcd.test:2379
        --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key --requestheader-allowed-names=front-proxy-client
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --requestheader-extra-headers-prefix=X-Remote-Extra-
        --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User --secure-port=6443
        --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.30.3
      command: kube-controller-manager --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.30.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=0.0.0.0 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.30.3 pods:
  configuration:
    {
      apiServer: {},
      apiVersion: kubeadm.k8s.io/v1beta3,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.30.3,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      scheduler: {},
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.5.12-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s --initial-advertise-peer-urls=https://192.0.2.10:2380
        --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.30.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.30.3
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true
      mounts:
        ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates etc-pki:/etc/pki:/etc/pki
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.30.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.33.4 plain:
  configuration:
    {
      apiServer: {},
      apiVersion: kubeadm.k8s.io/v1beta4,
      caCertificateValidityPeriod: 87600h0m0s,
      certificateValidityPeriod: 8760h0m0s,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      encryptionAlgorithm: RSA-2048,
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.33.4,
      networking: { dnsDomain: cluster.local, serviceSubnet: 10.96.0.0/12 },
      proxy: {},
      scheduler: {},
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.5.21-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s --initial-advertise-peer-urls=https://192.0.2.10:2380
        --initial-cluster=s1=https://192.0.2.10:2380 --key-file=/etc/kubernetes/pki/etcd/server.key
        --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379 --listen-metrics-urls=http://127.0.0.1:2381
        --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --snapshot-count=10000
        --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.33.4
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.33.4
      command: kube-controller-manager --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --use-service-account-credentials=true
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.33.4
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.34.3 args:
  configuration:
    {
      apiServer:
        {
          extraArgs:
            [
              { name: authorization-config, value: /etc/authz/config.yaml },
              { name: service-account-issuer, value: https://a.test },
              { name: service-account-issuer, value: https://b.test },
              { name: enable-admission-plugins, value: AlwaysPullImages },
            ],
          extraVolumes: [{ hostPath: /srv/authz, mountPath: /etc/authz, name: authz }],
        },
      apiVersion: kubeadm.k8s.io/v1beta4,
      caCertificateValidityPeriod: 87600h0m0s,
      certificateValidityPeriod: 8760h0m0s,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      encryptionAlgorithm: RSA-2048,
      etcd:
        {
          local:
            {
              dataDir: /var/lib/etcd,
              extraArgs:
                [
                  { name: advertise-client-urls, value: https://etcd.test:2379 },
                  { name: listen-metrics-urls, value: http://0.0.0.0:2381 },
                ],
            },
        },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.34.3,
      networking: { dnsDomain: cluster.local, serviceSubnet: 10.96.0.0/12 },
      proxy: {},
      scheduler: { extraArgs: [{ name: bind-address, value: 0.0.0.0 }] },
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.6.5-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://etcd.test:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --feature-gates=InitialCorruptCheck=true --initial-advertise-peer-urls=https://192.0.2.10:2380 --initial-cluster=s1=https://192.0.2.10:2380
        --key-file=/etc/kubernetes/pki/etcd/server.key --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379
        --listen-metrics-urls=http://0.0.0.0:2381 --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        --peer-client-cert-auth=true --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        --snapshot-count=10000 --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --watch-progress-notify-interval=5s
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.34.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-config=/etc/authz/config.yaml
        --client-ca-file=/etc/kubernetes/pki/ca.crt --enable-admission-plugins=AlwaysPullImages --enable-bootstrap-token-auth=true
        --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
        --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key --etcd-servers=https://etcd.test:2379
        --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key --requestheader-allowed-names=front-proxy-client
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --requestheader-extra-headers-prefix=X-Remote-Extra-
        --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User --secure-port=6443 --service-account-issuer=https://a.test
        --service-account-issuer=https://b.test --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts:
        authz:/srv/authz:/etc/authz ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.34.3
      command: kube-controller-manager --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --use-service-account-credentials=true
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.34.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=0.0.0.0 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.34.3 dual:
  configuration:
    {
      apiServer: {},
      apiVersion: kubeadm.k8s.io/v1beta4,
      caCertificateValidityPeriod: 87600h0m0s,
      certificateValidityPeriod: 8760h0m0s,
      certificatesDir: /srv/pki/,
      clusterName: edge,
      controllerManager: {},
      dns: {},
      encryptionAlgorithm: RSA-2048,
      etcd: { local: { dataDir: /srv/etcd } },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.34.3,
      networking:
        {
          dnsDomain: corp.test,
          podSubnet: "2001:db8:1::/56,10.244.0.0/16",
          serviceSubnet: "2001:db8:2::/112,10.96.0.0/16",
        },
      proxy: {},
      scheduler: {},
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.6.5-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://[2001:db8::10]:2379
      command:
        etcd --advertise-client-urls=https://[2001:db8::10]:2379 --cert-file=/srv/pki/etcd/server.crt --client-cert-auth=true --data-dir=/srv/etcd
        --feature-gates=InitialCorruptCheck=true --initial-advertise-peer-urls=https://[2001:db8::10]:2380 --initial-cluster=s1=https://[2001:db8::10]:2380
        --key-file=/srv/pki/etcd/server.key --listen-client-urls=https://[::1]:2379,https://[2001:db8::10]:2379 --listen-metrics-urls=http://[::1]:2381
        --listen-peer-urls=https://[2001:db8::10]:2380 --name=s1 --peer-cert-file=/srv/pki/etcd/peer.crt --peer-client-cert-auth=true
        --peer-key-file=/srv/pki/etcd/peer.key --peer-trusted-ca-file=/srv/pki/etcd/ca.crt --snapshot-count=10000 --trusted-ca-file=/srv/pki/etcd/ca.crt
        --watch-progress-notify-interval=5s
      mounts: etcd-data:/srv/etcd:/srv/etcd etcd-certs:/srv/pki//etcd:/srv/pki//etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.34.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: "[2001:db8::10]:6443"
      command:
        kube-apiserver --advertise-address=2001:db8::10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/srv/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/srv/pki/etcd/ca.crt
        --etcd-certfile=/srv/pki/apiserver-etcd-client.crt --etcd-keyfile=/srv/pki/apiserver-etcd-client.key --etcd-servers=https://[::1]:2379
        --kubelet-client-certificate=/srv/pki/apiserver-kubelet-client.crt --kubelet-client-key=/srv/pki/apiserver-kubelet-client.key
        --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=/srv/pki/front-proxy-client.crt
        --proxy-client-key-file=/srv/pki/front-proxy-client.key --requestheader-allowed-names=front-proxy-client
        --requestheader-client-ca-file=/srv/pki/front-proxy-ca.crt --requestheader-extra-headers-prefix=X-Remote-Extra-
        --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User --secure-port=6443
        --service-account-issuer=https://kubernetes.default.svc.corp.test --service-account-key-file=/srv/pki/sa.pub
        --service-account-signing-key-file=/srv/pki/sa.key --service-cluster-ip-range=2001:db8:2::/112,10.96.0.0/16 --tls-cert-file=/srv/pki/apiserver.crt
        --tls-private-key-file=/srv/pki/apiserver.key
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs k8s-certs:/srv/pki/:/srv/pki/
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.34.3
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/srv/pki/ca.crt
        --cluster-cidr=2001:db8:1::/56,10.244.0.0/16 --cluster-name=edge --cluster-signing-cert-file=/srv/pki/ca.crt --cluster-signing-key-file=/srv/pki/ca.key
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
        --requestheader-client-ca-file=/srv/pki/front-proxy-ca.crt --root-ca-file=/srv/pki/ca.crt --service-account-private-key-file=/srv/pki/sa.key
        --service-cluster-ip-range=2001:db8:2::/112,10.96.0.0/16 --use-service-account-credentials=true
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec k8s-certs:/srv/pki/:/srv/pki/
        kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.34.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.34.3 external:
  configuration:
    {
      apiServer: {},
      apiVersion: kubeadm.k8s.io/v1beta4,
      caCertificateValidityPeriod: 87600h0m0s,
      certificateValidityPeriod: 8760h0m0s,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      encryptionAlgorithm: RSA-2048,
      etcd:
        {
          external:
            {
              caFile: /etc/etcd/ca.crt,
              certFile: /etc/etcd/client.crt,
              endpoints: [https://192.0.2.21:2379, https://192.0.2.22:2379],
              keyFile: /etc/etcd/client.key,
            },
        },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.34.3,
      networking: { dnsDomain: cluster.local, serviceSubnet: 10.96.0.0/12 },
      proxy: {},
      scheduler: {},
    }
  pods:
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.34.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/etcd/ca.crt --etcd-certfile=/etc/etcd/client.crt
        --etcd-keyfile=/etc/etcd/client.key --etcd-servers=https://192.0.2.21:2379,https://192.0.2.22:2379
        --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key --requestheader-allowed-names=front-proxy-client
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --requestheader-extra-headers-prefix=X-Remote-Extra-
        --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User --secure-port=6443
        --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs etcd-certs-0:/etc/etcd:/etc/etcd
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.34.3
      command: kube-controller-manager --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
        --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --use-service-account-credentials=true
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.34.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
v1.34.3 pods:
  configuration:
    {
      apiServer: {},
      apiVersion: kubeadm.k8s.io/v1beta4,
      caCertificateValidityPeriod: 87600h0m0s,
      certificateValidityPeriod: 8760h0m0s,
      certificatesDir: /etc/kubernetes/pki,
      clusterName: kubernetes,
      controllerManager: {},
      dns: {},
      encryptionAlgorithm: RSA-2048,
      etcd: { local: { dataDir: /var/lib/etcd } },
      imageRepository: registry.k8s.io,
      kind: ClusterConfiguration,
      kubernetesVersion: v1.34.3,
      networking: { dnsDomain: cluster.local, podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12 },
      proxy: {},
      scheduler: {},
    }
  pods:
    etcd:
      image: registry.k8s.io/etcd:3.6.5-0
      annotations:
        kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.10:2379
      command:
        etcd --advertise-client-urls=https://192.0.2.10:2379 --cert-file=/etc/kubernetes/pki/etcd/server.crt --client-cert-auth=true --data-dir=/var/lib/etcd
        --feature-gates=InitialCorruptCheck=true --initial-advertise-peer-urls=https://192.0.2.10:2380 --initial-cluster=s1=https://192.0.2.10:2380
        --key-file=/etc/kubernetes/pki/etcd/server.key --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379
        --listen-metrics-urls=http://127.0.0.1:2381 --listen-peer-urls=https://192.0.2.10:2380 --name=s1 --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        --peer-client-cert-auth=true --peer-key-file=/etc/kubernetes/pki/etcd/peer.key --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        --snapshot-count=10000 --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt --watch-progress-notify-interval=5s
      mounts: etcd-data:/var/lib/etcd:/var/lib/etcd etcd-certs:/etc/kubernetes/pki/etcd:/etc/kubernetes/pki/etcd
    kube-apiserver:
      image: registry.k8s.io/kube-apiserver:v1.34.3
      annotations:
        kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
      command:
        kube-apiserver --advertise-address=192.0.2.10 --allow-privileged=true --authorization-mode=Node,RBAC --client-ca-file=/etc/kubernetes/pki/ca.crt
        --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=/etc/kubernetes/pki/sa.pub
        --service-account-signing-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-controller-manager:
      image: registry.k8s.io/kube-controller-manager:v1.34.3
      command:
        kube-controller-manager --allocate-node-cidrs=true --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
        --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        --cluster-signing-key-file=/etc/kubernetes/pki/ca.key --controllers=*,bootstrapsigner,tokencleaner --kubeconfig=/etc/kubernetes/controller-manager.conf
        --leader-elect=true --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt --root-ca-file=/etc/kubernetes/pki/ca.crt
        --service-account-private-key-file=/etc/kubernetes/pki/sa.key --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true
      mounts: ca-certs:/etc/ssl/certs:/etc/ssl/certs etc-ca-certificates:/etc/ca-certificates:/etc/ca-certificates
        etc-pki-ca-trust:/etc/pki/ca-trust:/etc/pki/ca-trust etc-pki-tls-certs:/etc/pki/tls/certs:/etc/pki/tls/certs
        flexvolume-dir:/usr/libexec/kubernetes/kubelet-plugins/volume/exec:/usr/libexec/kubernetes/kubelet-plugins/volume/exec
        k8s-certs:/etc/kubernetes/pki:/etc/kubernetes/pki kubeconfig:/etc/kubernetes/controller-manager.conf:/etc/kubernetes/controller-manager.conf
        usr-local-share-ca-certificates:/usr/local/share/ca-certificates:/usr/local/share/ca-certificates
        usr-share-ca-certificates:/usr/share/ca-certificates:/usr/share/ca-certificates
    kube-scheduler:
      image: registry.k8s.io/kube-scheduler:v1.34.3
      command:
        kube-scheduler --authentication-kubeconfig=/etc/kubernetes/scheduler.conf --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        --bind-address=127.0.0.1 --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=true
      mounts: kubeconfig:/etc/kubernetes/scheduler.conf:/etc/kubernetes/scheduler.conf
