import type { Distribution } from "./distribution.ts";
import { k3s } from "./k3s/k3s.ts";
import { kubeadm } from "./kubeadm/kubeadm.ts";
import { rke2 } from "./rke2/rke2.ts";

/** Every distribution that fleetroll can upgrade by itself, in the order in which messages name them. */
export const DISTRIBUTIONS: Distribution[] = [k3s, rke2, kubeadm];
