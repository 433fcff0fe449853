import type { RestoreStep } from "../distribution.ts";

/** `server` and `agent` are the names of the services. */
export function restoreSteps(
  name: string,
  { server, agent }: { server: string; agent: string },
  datastore: "etcd" | "sqlite",
): RestoreStep[] {
  const data = `/var/lib/rancher/${name}/server`;
  const start = `systemctl start ${server}`;
  const fromEtcd = [
    {
      text: "On the server that has the snapshot, with the flags that its service has. Start it only once the reset says so:",
      commands: [`${name} server --cluster-reset --cluster-reset-restore-path="$SNAPSHOT" --server=`, start],
    },
    {
      text: "On each other server, which needs the setting server in its configuration. Without it, as on the first, it starts an empty cluster:",
      commands: [`mv -T ${data}/db ${data}/db.before-restore`, start],
    },
  ];
  const fromSqlite = {
    text: "On the server, replace the database:",
    commands: [
      `cd ${data}`,
      "mv -T db db.before-restore",
      "mkdir -m 700 db",
      'cp "$SNAPSHOT"/state.db* db/',
      'cp "$SNAPSHOT"/token token',
      start,
    ],
  };
  return [
    {
      text: "If the API answers, drain each node:",
      commands: ["kubectl drain NODE --ignore-daemonsets --delete-emptydir-data"],
    },
    {
      text: "On every node, stop the service and its pods:",
      commands: ["PATH=$PATH:/usr/local/bin:/opt/bin:/opt/rke2/bin", `${name}-killall.sh`],
    },
    {
      text: "On every node that has moved, put the old program back:",
      commands: ["sh /var/lib/fleetroll/saved/put-back.sh"],
    },
    ...(datastore === "etcd" ? fromEtcd : [fromSqlite]),
    { text: "On each worker:", commands: [`systemctl start ${agent}`] },
  ];
}
