// Stand-ins for apt and dpkg, and for dnf and rpm. A package is the program itself, and /srv/<minor> is a repository.
import { createNode, NEW, OLD, PROGRAMS, program } from "./kubeadm-node.ts";

export const repository = (kind: string, minor: string) =>
  `${kind === "deb" ? "deb " : "baseurl="}https://packages.test/core:/stable:/${minor}/${kind}/\n` +
  `${kind === "deb" ? "deb " : "baseurl="}https://packages.test/addons:/cri-o:/stable:/v1.33/${kind}/\n`;

const OWNED = `[ -e "/var/db/installed/\${last##*/}" ]`;
const LAST = "for last; do :; done";
/** Sets `from` to the repository that the settings in the folder `repositories` name. */
const FIND = `for file in "$repositories"/*; do read -r line <"$file"; line=\${line#*stable:/}; from=/srv/\${line%%/*}; done`;
const put = (file: string) => `busybox cp ${file} /usr/bin/$name.new; busybox mv /usr/bin/$name.new /usr/bin/$name
  echo "$version" >/var/db/installed/$name; echo "install $name" >>/run/calls; [ ! -e /etc/install-does ] || . /etc/install-does`;

const FROM_FILE = `[ ! -e /etc/database-locked ] || exit 2
  name=\${last##*/}; name=\${name%.*}; version=$(busybox grep -Eom1 '1[.][0-9]+[.][0-9]+' $last)-1.1`;

const APT = `${LAST}; name=\${last%=*} version=\${last#*=}
  for word; do case $word in
    Dir::Etc::SourceParts=*) repositories=\${word#*=} ;; Dir::Cache::Archives=*) archives=\${word#*=} ;;
  esac; done; ${FIND}`;

const DEB = {
  "dpkg-query": `${LAST}; ${OWNED} || exit 1; read -r version </var/db/installed/\${last##*/}
    [ "$1" = -S ] && echo "\${last##*/}: $last" || printf 'hold ok installed %s' "$version"`,
  // As the real one does, it lifts the hold of a package that it installs.
  dpkg: `${LAST}; case $* in *" -i "*) ;; *) exit ;; esac; ${FROM_FILE}
    busybox rm -f /var/db/held/$name; ${put("$last")}`,
  "dpkg-deb": `name=\${2##*/}; busybox mkdir -p /tmp/x/usr/bin; busybox cp "$2" /tmp/x/usr/bin/\${name%_*}; busybox tar -cC /tmp/x .`,
  "apt-mark": `[ "$1" = hold ] && echo held >/var/db/held/$2 || busybox ls /var/db/held`,
  "apt-cache": `${APT}; for file in $from/*; do echo "  $name | \${file##*/} | $from Packages"; done`,
  "apt-get": `${APT}; case $* in
    *--download-only*) busybox cp $from/$version/$name $archives/\${name}_$version.deb ;;
    *--no-download*)
      [ ! -e /var/db/held/$name ] || case $* in *--allow-change-held-packages*) ;; *) exit 100 ;; esac
      busybox rm -f /var/db/held/$name; ${put("$archives/*.deb")} ;;
  esac`,
};

const RPM = {
  // Beside what is installed, /var/db/twice has the records that a killed transaction has left.
  rpm: `${LAST}; if [ "$1" = -qf ]; then ${OWNED} && printf %s: "\${last##*/}"; exit; fi
    if [ "$1" = -e ]; then echo "rpm $*" >>/run/calls; exec busybox rm "/var/db/twice/$last"; fi
    if [ "$1" = -U ]; then [ "$2" = --oldpackage ] || exit 2; ${FROM_FILE}; ${put("$last")}; exit; fi
    status=1
    for file in /var/db/installed/* /var/db/twice/*; do
      [ -e "$file" ] || continue
      read -r version <"$file"; name=\${file##*/}; name=\${name%%-1.*}
      case $last in "$name" | "$name.x86_64" | "$name-\${version%-*}" | "$name-$version" | "$name-$version.x86_64") ;; *) continue ;; esac
      status=0
      case $2$3 in --qfv*) echo "v\${version%-*}" ;; --qf*) echo "$name.x86_64" ;; *) echo "$name-$version.x86_64" ;; esac
    done
    [ $status = 0 ] || echo "package $last is not installed"; exit $status`,
  rpm2cpio: `name=\${1##*/}; name=./usr/bin/\${name%%-*}; busybox mkdir -p /tmp/x/usr/bin; cd /tmp/x; busybox cp "$1" $name
    echo $name | busybox cpio -o -H newc`,
  dnf: `${LAST}; name=\${last%%-*} version=\${last#*-}-1.1
    [ "$2" != '--disablerepo=*' ] || shift 2
    case $* in
      *"versionlock list") cd /var/db/held; for name in *; do read -r version <$name; echo "$name-0:$version.*"; done; exit ;;
      "versionlock delete"*) exec busybox rm /var/db/held/$3 ;;
      "versionlock add"*) [ -e /var/db/held/$3 ] || busybox cp /var/db/installed/$3 /var/db/held; exit ;;
      *--disableexcludes=all*--disableplugin=versionlock*) ;;
      *) echo "Error: All matches were filtered out"; exit 1 ;;
    esac
    for word; do case $word in *=reposdir=*) repositories=\${word##*=} ;; *=cachedir=*) cache=\${word##*=} ;; esac; done; ${FIND}
    case $* in
      *--downloadonly*) busybox cp $from/$version/$name $cache/$name-$version.rpm || { echo "No match for argument: $last"; exit 1; } ;;
      *) ${put("$cache/$name-*.rpm")} ;;
    esac`,
};

export async function createPackagedNode(kind: "deb" | "rpm", role = "server") {
  const node = await createNode({ role });
  node.install("busybox");
  for (const [name, body] of Object.entries(kind === "deb" ? DEB : RPM)) node.standIn(`/usr/bin/${name}`, body);
  const settings = kind === "deb" ? "/etc/apt/sources.list.d/kubernetes.list" : "/etc/yum.repos.d/kubernetes.repo";
  node.write(settings, repository(kind, "v1.33"), 0o600);
  for (const name of PROGRAMS) {
    for (const version of [OLD, NEW, `${NEW}0`]) {
      node.write(`/srv/${version.slice(0, 5)}/${version.slice(1)}-1.1/${name}`, program(name, version), 0o755);
    }
    node.write(`/var/db/installed/${name}`, "1.33.5-1.1\n");
    if (name !== "kubectl") node.write(`/var/db/held/${name}`, kind === "deb" ? "held\n" : "1.33.5-1.1\n");
  }
  return { ...node, settings };
}
