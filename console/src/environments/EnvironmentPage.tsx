import { LIVE, useGet } from "../api/queries";
import type { Environment } from "../api/types";
import { DeploymentsUsing } from "../deployments/needs";
import { Archived } from "../ui/Badge";
import { ArchiveButton, DeleteButton } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { Loaded } from "../ui/States";
import { EnvironmentForm } from "./EnvironmentForm";
import { WorkerKeys } from "./WorkerKeys";

export function NewEnvironmentPage() {
  return (
    <Page title="New environment">
      <EnvironmentForm />
    </Page>
  );
}

export function EnvironmentPage({ id }: { id: string }) {
  const query = useGet<Environment>(`/environments/${id}`, {}, LIVE);
  return <Loaded query={query}>{(it) => <View environment={it} />}</Loaded>;
}

function View({ environment }: { environment: Environment }) {
  const { id, name, archived_at, config } = environment;
  const ending = { path: `/environments/${id}`, name, noun: "environment", warning: <DeploymentsUsing id={id} /> };
  const actions = (
    <>
      {!archived_at && <ArchiveButton {...ending}>Its sessions go on, and no new one can use it.</ArchiveButton>}
      <DeleteButton {...ending} goTo="/environments">
        The environment is erased, and its sessions can reach no host from then on.
      </DeleteButton>
    </>
  );
  return (
    <Page title={name} badge={<Archived item={environment} />} about={<Id id={id} />} actions={actions}>
      <EnvironmentForm environment={environment} />
      {config.type === "self_hosted" && !archived_at && <WorkerKeys environment={id} />}
    </Page>
  );
}
