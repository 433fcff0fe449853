import type { RestoreStep } from "../distribution.ts";

export const RESTORE_STEPS: RestoreStep[] = [
  {
    text: "Copy the snapshot to the same path under /var/lib on every server. On each, stop the control plane:",
    commands: [
      "mkdir -p /etc/kubernetes/stopped",
      "(cd /etc/kubernetes/manifests && mv etcd.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml ../stopped)",
      "while pgrep -x 'etcd|kube-apiserver' >/dev/null; do sleep 2; done",
    ],
  },
  {
    text: "On each server, restore it with the old etcd. On one that has not moved, OLD is /etc/kubernetes/stopped. With several, first set MEMBERS to NAME=PEER of all, joined by commas:",
    commands: [
      "OLD=/var/lib/fleetroll/saved/manifests",
      "NAME=$(sed -n 's/.*--name=//p' $OLD/etcd.yaml)",
      "PEER=$(sed -n 's/.*--initial-advertise-peer-urls=//p' $OLD/etcd.yaml)",
      "IMAGE=$(sed -n 's/^ *image: //p' $OLD/etcd.yaml)",
      'ctr -n k8s.io run --rm --mount type=bind,src=/var/lib,dst=/var/lib,options=rbind "$IMAGE" restore \\',
      '  etcdutl snapshot restore "$SNAPSHOT" --data-dir /var/lib/etcd/new --bump-revision 1000000000 --mark-compacted \\',
      '  --name "$NAME" --initial-advertise-peer-urls "$PEER" --initial-cluster "${MEMBERS:-$NAME=$PEER}" &&',
      // The folder itself may be a mount point.
      "  (cd /var/lib/etcd && mv -T member member.before-restore && mv new/member . && rmdir new)",
    ],
  },
  {
    text: "Once that has worked on every server, start the old control plane on each:",
    commands: ['cp "${OLD:?}"/*.yaml /etc/kubernetes/manifests/'],
  },
  {
    text: "On every node that has moved, servers first, put the old programs back:",
    commands: ["sh /var/lib/fleetroll/saved/put-back.sh", "systemctl daemon-reload", "systemctl restart kubelet"],
  },
];
