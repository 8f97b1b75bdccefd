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
  const path = `/environments/${id}`;
  return (
    <Loaded query={useGet<Environment>(path, {}, LIVE)}>
      {(environment) => (
        <Page
          title={environment.name}
          badge={<Archived item={environment} />}
          about={<Id id={id} />}
          actions={
            <>
              {!environment.archived_at && (
                <ArchiveButton
                  path={path}
                  noun="environment"
                  name={environment.name}
                  warning={<DeploymentsUsing id={id} />}
                >
                  Its sessions go on, and no new one can use it.
                </ArchiveButton>
              )}
              <DeleteButton
                path={path}
                noun="environment"
                name={environment.name}
                warning={<DeploymentsUsing id={id} />}
                goTo="/environments"
              >
                The environment is erased, and its sessions can reach no host from then on.
              </DeleteButton>
            </>
          }
        >
          <EnvironmentForm environment={environment} />
          {environment.config.type === "self_hosted" && !environment.archived_at && <WorkerKeys environment={id} />}
        </Page>
      )}
    </Loaded>
  );
}
