import { CircleStop } from "lucide-react";
import { Link } from "wouter";
import { isMissing, post } from "../api/client";
import { LIVE, useGet } from "../api/queries";
import type { Dream, MemoryStore, Session } from "../api/types";
import { count, date } from "../format";
import { useTitle } from "../session/title";
import { Code, visible } from "../text/Code";
import { Archived, Badge, Status } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { ArchiveButton } from "../ui/Lifecycle";
import { Figures, Id, Page, Section } from "../ui/Page";
import { Loaded } from "../ui/States";
import { sessionsOf, storeOf, useDreamTitle } from "./Dreams";

export function DreamPage({ id }: { id: string }) {
  return <Loaded query={useGet<Dream>(`/dreams/${id}`, {}, LIVE)}>{(it) => <View dream={it} />}</Loaded>;
}

function View({ dream }: { dream: Dream }) {
  const { id, status, error, usage, instructions, session_id, created_at, ended_at, archived_at } = dream;
  const path = `/dreams/${id}`;
  const output = dream.outputs[0]?.memory_store_id;
  const absent = ended_at ? "None" : "None yet";
  const action = ended_at ? (
    <ArchiveButton path={path} noun="dream">
      It leaves the list. Its memory stores stay.
    </ArchiveButton>
  ) : (
    <FormButton label="Cancel dream" icon={CircleStop} submit={() => post(`${path}/cancel`)} isDangerous>
      <p>It stops for good. What it has written stays.</p>
    </FormButton>
  );
  const about = (
    <>
      <Id id={id} /> <Archived item={dream} />
    </>
  );
  const facts = {
    Model: dream.model.id,
    Created: date(created_at),
    Ended: ended_at ? date(ended_at) : "–",
    "Its session": session_id ? <SessionLink id={session_id} text="Open the session" /> : absent,
    "Memory store": <StoreLink id={storeOf(dream)} />,
    Result: output ? (
      <StoreLink id={output} text={output === storeOf(dream) ? "In the store itself" : "Open the copy"} />
    ) : (
      absent
    ),
    "Past sessions": sessionsOf(dream).map((it) => (
      <div key={it}>
        <SessionLink id={it} />
      </div>
    )),
  };
  return (
    <Page title={useDreamTitle(dream)} badge={<Status of={status} />} about={about} actions={!archived_at && action}>
      {error && (
        <p className="note bad">
          <span>
            <code>{error.type}</code>: {error.message}
          </span>
        </p>
      )}
      <Figures
        figures={{
          "Uncached tokens in": count(usage.input_tokens),
          "Read from the cache": count(usage.cache_read_input_tokens),
          "Written to the cache": count(usage.cache_creation_input_tokens),
          "Tokens out": count(usage.output_tokens),
        }}
      />
      <dl className="card facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {instructions && (
        <Section title="Instructions">
          <Code text={instructions} lines={12} look="boxed" />
        </Section>
      )}
    </Page>
  );
}

function StoreLink({ id, text }: { id: string; text?: string }) {
  const { data, error } = useGet<MemoryStore>(`/memory_stores/${id}`);
  return isMissing(error) ? <Badge>Deleted</Badge> : <Link href={`/memory/${id}`}>{text ?? data?.name ?? id}</Link>;
}

function SessionLink({ id, text }: { id: string; text?: string }) {
  const { data, error } = useGet<Session>(`/sessions/${id}`);
  if (isMissing(error)) return <Badge>Deleted</Badge>;
  return <Link href={`/sessions/${id}`}>{text ?? (data ? <Title session={data} /> : id)}</Link>;
}

const Title = ({ session }: { session: Session }) => visible(useTitle(session));
