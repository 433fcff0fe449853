import { UserError } from "../../shared/errors.ts";
import { serviceAccountCredential } from "../../shared/kube/service-account.ts";
import type { ClusterItem } from "../../shared/model/api/items.ts";
import type { Api, ImportInput, Output } from "../../shared/model/api/operations.ts";
import { refuseMixUp } from "../../shared/model/mix-up.ts";
import { systemClock } from "../../shared/time/clock.ts";
import { savedLogin } from "../kubeconfig/share-login.ts";

export type Importer = (input: ImportInput & { namespaces: string[] }) => Promise<Output<"importCluster">>;

async function allClusters(api: Api, after?: string): Promise<ClusterItem[]> {
  const { items, next } = await api.listClusters({ after, limit: 500 });
  return next === undefined ? items : [...items, ...(await allClusters(api, next))];
}

/** The administrator's credential is used here, and never reaches the pipeline. */
export async function accountImporter(api: Api): Promise<Importer> {
  const known = (await allClusters(api)).filter(({ status }) => !status.fromRun);
  return async (input) => {
    const { name, credential: admin, namespaces } = input;
    // The pipeline checks this too, but only once the account has been made.
    const vet = (uid: string): void =>
      refuseMixUp(
        { name, uid },
        known.find(({ status }) => status.uid === uid)?.metadata.name,
        known.find(({ metadata }) => metadata.name === name)?.status,
      );
    const credential = await serviceAccountCredential(admin, namespaces, vet, { clock: systemClock, savedLogin });
    return api.importCluster({ ...input, credential }).catch((error: unknown) => {
      if (!(error instanceof UserError)) throw error;
      throw new UserError(`${error.message} (The account kube-system/fleetroll is in that cluster now.)`, error.code);
    });
  };
}
