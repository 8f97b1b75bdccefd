import { RefreshCw } from "lucide-react";
import { post } from "../api/client";
import { LIVE, useAction, useGet } from "../api/queries";
import type { Webhook } from "../api/types";
import { date } from "../format";
import { Button } from "../ui/Button";
import { FormButton } from "../ui/Dialog";
import { DeleteButton } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { ShownOnce, showOnce } from "../ui/ShownOnce";
import { Loaded, Problem } from "../ui/States";
import { WebhookForm } from "./WebhookForm";
import { State } from "./Webhooks";

export function NewWebhookPage() {
  return (
    <Page title="New webhook">
      <WebhookForm />
    </Page>
  );
}

export function WebhookPage({ id }: { id: string }) {
  return <Loaded query={useGet<Webhook>(`/webhooks/${id}`, {}, LIVE)}>{(it) => <View webhook={it} />}</Loaded>;
}

function View({ webhook }: { webhook: Webhook }) {
  const { id, state, disabled_reason, failing_since } = webhook;
  const [path, name] = [`/webhooks/${id}`, webhook.name || webhook.url];
  const switching = useAction(() => post(path, { state: state === "enabled" ? "disabled" : "enabled" }));
  const renew = async () => showOnce(path, (await post<Webhook>(`${path}/regenerate_signing_secret`)).signing_secret);
  const actions = (
    <>
      <DeleteButton path={path} noun="webhook" name={name} goTo="/webhooks">
        Nothing more is delivered to it.
      </DeleteButton>
      <FormButton label="New signing secret" action="Replace the secret" icon={RefreshCw} isDangerous submit={renew}>
        <p>The old secret stops at once, so your service refuses deliveries until it has the new one.</p>
      </FormButton>
      <Button isBusy={switching.isPending} onClick={() => switching.mutate()}>
        {state === "enabled" ? "Disable" : "Enable"}
      </Button>
    </>
  );
  return (
    <Page title={name} badge={<State webhook={webhook} />} about={<Id id={id} />} actions={actions}>
      <Problem error={switching.error} />
      <ShownOnce path={path} noun="signing secret" />
      {disabled_reason && <p className="note bad narrow">The server disabled it: {disabled_reason}.</p>}
      {state === "enabled" && failing_since && (
        <p className="note bad narrow">No delivery has succeeded since {date(failing_since)}.</p>
      )}
      <WebhookForm webhook={webhook} />
    </Page>
  );
}
