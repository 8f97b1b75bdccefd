import { useLocation } from "wouter";
import { post } from "../api/client";
import type { Webhook } from "../api/types";
import { words } from "../format";
import { Check, Group, Input } from "../ui/Fields";
import { editing, Form } from "../ui/Form";
import { showOnce } from "../ui/ShownOnce";

const EVENTS = {
  session: `created updated archived deleted status_run_started running status_idled idled requires_action budget_reached
    status_rescheduled status_terminated thread_created thread_idled thread_terminated outcome_evaluation_ended`,
  deployment: "created updated paused unpaused archived",
  deployment_run: "started succeeded failed",
  agent: "created updated archived",
  environment: "created updated archived deleted",
  vault: "created archived deleted",
  vault_credential: "created archived deleted refresh_failed",
  memory_store: "created archived deleted",
};

type Values = ReturnType<typeof fieldsOf>;

function fieldsOf(webhook?: Webhook) {
  const { url = "", name = "", description = "", enabled_events = [], allow_private_address = false } = webhook ?? {};
  return { url, name, description, enabled_events, allow_private_address };
}

function bodyOf({ url, name, description, ...rest }: Values) {
  return { url: url.trim(), name: name.trim(), description: description.trim(), ...rest };
}

export function WebhookForm({ webhook }: { webhook?: Webhook }) {
  const [, navigate] = useLocation();
  const create = async (values: Values) => {
    const { id, signing_secret } = await post<Webhook>("/webhooks", bodyOf(values));
    showOnce(`/webhooks/${id}`, signing_secret);
    navigate(`/webhooks/${id}`);
  };
  const form = webhook
    ? editing(`/webhooks/${webhook.id}`, webhook, fieldsOf, bodyOf)
    : { draft: "/webhooks", initial: fieldsOf(), submit: create };
  return (
    <div className="card narrow">
      <Form action={webhook ? "Save" : "Create webhook"} {...form}>
        <Input
          label="URL"
          name="url"
          type="url"
          placeholder="https://example.com/hook"
          words={{ allow_private_address: "This is not a public address. If you mean it, check the box below." }}
          required
        />
        <Check label="It may be a private address" name="allow_private_address" />
        <div className="columns">
          <Input label="Name" name="name" placeholder="Optional" />
          <Input label="Description" name="description" placeholder="Optional" />
        </div>
        <Group label="Events" name="enabled_events" words={{ "": "Choose at least one event." }}>
          <div className="stack">
            {Object.entries(EVENTS).map(([resource, names]) => (
              <fieldset key={resource} className="row wrap loose">
                <legend className="muted">{words(resource)}</legend>
                {names.split(/\s+/).map((name) => {
                  const event = `${resource}.${name}`;
                  return <Check key={name} label={name} aria-label={event} name="enabled_events" value={event} />;
                })}
              </fieldset>
            ))}
          </div>
        </Group>
      </Form>
    </div>
  );
}
