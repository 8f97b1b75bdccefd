import { useGet } from "../api/queries";
import type { Deployment, Session } from "../api/types";

/** The runs of a deployment all begin alike, so they are named for it. */
export function useTitle({ title, first_message, deployment_id }: Session) {
  const enabled = !title && Boolean(deployment_id);
  const deployment = useGet<Deployment>(`/deployments/${deployment_id}`, {}, { enabled }).data;
  return title || (deployment ? `Run of ${deployment.name}` : (first_message ?? "Untitled session"));
}
