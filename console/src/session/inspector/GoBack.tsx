import { GitBranch, Undo2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { post } from "../../api/client";
import type { Entry } from "../../api/entries";
import type { Session } from "../../api/types";
import { Code } from "../../text/Code";
import { Dialog, FormButton } from "../../ui/Dialog";
import { Check } from "../../ui/Fields";
import type { Feed } from "../log/feed";

const WITH_FILES = { files: true };
type Values = typeof WITH_FILES;

const moment = (entry: Entry, values: Values) => ({ event_id: entry.id, files: values.files });

export function Fork({ session, entry }: { session: Session; entry: Entry }) {
  const [, navigate] = useLocation();
  const [outside, setOutside] = useState<{ fork: string; effects: string[] }>();
  const submit = async (values: Values) => {
    const path = `/sessions/${session.id}/fork`;
    const fork = await post<Session & { outside_effects: string[] }>(path, moment(entry, values));
    if (fork.outside_effects.length) setOutside({ fork: fork.id, effects: fork.outside_effects });
    else navigate(`/sessions/${fork.id}`);
  };
  return (
    <>
      <FormButton
        label="Fork"
        title={`Fork from event ${entry.position}`}
        icon={GitBranch}
        initial={WITH_FILES}
        submit={submit}
      >
        <p>A new session goes on from just after this event. This one stays as it is.</p>
        <Check label="Take the files as they were then" name="files" />
      </FormButton>
      {outside && (
        <Remains title="Forked" lines={outside.effects} onClose={() => navigate(`/sessions/${outside.fork}`)}>
          After that event, the first session did this outside its sandbox. The fork does not know of it.
        </Remains>
      )}
    </>
  );
}

export function Rewind({ feed, entry }: { feed: Feed; entry: Entry }) {
  const [, navigate] = useLocation();
  // The transcript ends by telling of it.
  const onDone = () => {
    navigate(`/sessions/${feed.id}`);
    feed.showEnd();
  };
  const [notRestored, setNotRestored] = useState<string[]>();
  const submit = async (values: Values) => {
    const rewound = await post<{ not_restored: string[] }>(`/sessions/${feed.id}/rewind`, moment(entry, values));
    feed.reread();
    if (rewound.not_restored.length) setNotRestored(rewound.not_restored);
    else onDone();
  };
  const disabled = feed.story.status !== "idle";
  return (
    <>
      <FormButton
        label="Rewind"
        title={`Rewind to event ${entry.position}`}
        icon={Undo2}
        initial={WITH_FILES}
        {...{ submit, disabled }}
      >
        <p>
          This session goes back to just after this event. What followed stays in the log, so you can rewind to it
          again. What was done outside the sandbox stays done.
        </p>
        <Check label="Put the files back as they were then" name="files" />
      </FormButton>
      {notRestored && (
        <Remains title="Rewound" lines={notRestored} onClose={onDone}>
          These could not be put back, since snapshots leave out what stands in their place.
        </Remains>
      )}
    </>
  );
}

/** What going back could not take back. */
function Remains(props: { title: string; lines: string[]; onClose: () => void; children: string }) {
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <div className="stack">
        <p>{props.children}</p>
        <Code text={props.lines.join("\n")} look="boxed" />
      </div>
    </Dialog>
  );
}
