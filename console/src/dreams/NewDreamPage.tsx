import { useState } from "react";
import { firstChoice, ModelInput, useModels } from "../agents/ModelInput";
import { useAll, useList } from "../api/queries";
import type { MemoryStore, Session } from "../api/types";
import { ago, count } from "../format";
import { useTitle } from "../session/title";
import { visible } from "../text/Code";
import { ChooseOne } from "../ui/Choose";
import { Check, Group, Select, TextArea } from "../ui/Fields";
import { Form } from "../ui/Form";
import { Fault } from "../ui/faults";
import { useCreate } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Problem } from "../ui/States";
import { More } from "../ui/Table";

const BLANK = { store: "", sessions: [] as string[], model: "", instructions: "", output: "create_new" };

const OUTPUTS = { create_new: "A new copy of the store", update_existing: "The store itself" };

function bodyOf({ store, sessions, model, instructions, output }: typeof BLANK) {
  if (!sessions.length) throw new Fault("Choose at least one session.", "sessions");
  return {
    inputs: [
      { type: "memory_store", memory_store_id: store },
      { type: "sessions", session_ids: sessions },
    ],
    model: model.trim(),
    instructions: instructions.trim() || undefined,
    output_behavior: { type: output, memory_store_id: output === "update_existing" ? store : undefined },
  };
}

export function NewDreamPage() {
  const store = useAll<MemoryStore>("/memory_stores").data?.[0]?.id ?? "";
  const model = firstChoice(useModels().data?.data ?? []);
  const creating = useCreate("/dreams", { ...BLANK, store, model }, bodyOf);
  return (
    <Page title="New dream">
      <div className="card narrow">
        <Form action="Start dream" {...creating}>
          {(values) => (
            <>
              <ChooseOne label="Memory store" name="store" list="/memory_stores" madeAt="/memory" />
              <ChooseSessions chosen={values.sessions} />
              <ModelInput />
              <TextArea label="Instructions" name="instructions" placeholder="Optional: what to keep and to drop" />
              <Select label="Write the result to" name="output" path="output_behavior" options={OUTPUTS} />
            </>
          )}
        </Form>
      </div>
    </Page>
  );
}

/** There may be too many sessions to list them all. Those that are chosen stay on show. */
function ChooseSessions({ chosen }: { chosen: string[] }) {
  const [search, setSearch] = useState("");
  const list = useList<Session>("/sessions", { search: search.trim(), include_archived: true });
  const unlisted = chosen.filter((id) => list.data?.every((it) => it.id !== id));
  const hint = `${count(chosen.length)} chosen, of 100 at most.`;
  return (
    <Group label="Sessions" name="sessions" path="inputs[1]" hint={hint}>
      <input
        type="search"
        aria-label="Search the sessions"
        placeholder="Search"
        maxLength={200}
        value={search}
        onChange={(event) => setSearch(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
      />
      <Problem error={list.error} />
      <div className="stack tight choices tall">
        {list.data?.length === 0 && <span className="muted">No session was found.</span>}
        {list.data?.map((it) => (
          <SessionCheck key={it.id} session={it} />
        ))}
        {unlisted.map((id) => (
          <Check key={id} name="sessions" value={id} label={id} />
        ))}
        <More list={list} />
      </div>
    </Group>
  );
}

function SessionCheck({ session }: { session: Session }) {
  const label = `${visible(useTitle(session))} (${ago(session.created_at)})`;
  return <Check name="sessions" value={session.id} label={label} />;
}
