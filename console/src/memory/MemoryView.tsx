import { EyeOff, Pencil, Undo2 } from "lucide-react";
import { Link, useLocation } from "wouter";
import { changes } from "../api/changes";
import { post } from "../api/client";
import { LIVE, useGet, useList } from "../api/queries";
import type { Memory, MemoryStore, MemoryVersion } from "../api/types";
import { date, words } from "../format";
import { Code } from "../text/Code";
import { Diff } from "../text/Diff";
import { Ago } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { editing } from "../ui/Form";
import { DeleteButton } from "../ui/Lifecycle";
import { Section } from "../ui/Page";
import { Loaded, NoSuchPage } from "../ui/States";
import { More } from "../ui/Table";
import { MemoryFields, memoryBody, memoryFields } from "./fields";

interface Props {
  store: MemoryStore;
  id: string;
}

/** A memory and its history, which outlasts it. */
export function MemoryView({ store, id }: Props) {
  const params = { memory_id: id, view: "full", limit: 20 };
  const history = useList<MemoryVersion>(`/memory_stores/${store.id}/memory_versions`, params, LIVE);
  return (
    <Loaded query={history}>
      {(versions) => {
        const [latest] = versions;
        if (!latest) return <NoSuchPage />;
        return (
          <div className="stack roomy">
            {latest.operation === "deleted" ? (
              <p className="note">This memory was deleted.</p>
            ) : (
              <Present store={store} id={id} />
            )}
            <Section title="History">
              {/* The last one that is loaded waits for its predecessor. */}
              {versions.slice(0, history.hasNextPage ? -1 : undefined).map((version, index) => (
                <Change key={version.id} {...{ store, version, latest }} before={versions[index + 1]} />
              ))}
              <More list={history} />
            </Section>
          </div>
        );
      }}
    </Loaded>
  );
}

function Present({ store, id }: Props) {
  const path = `/memory_stores/${store.id}/memories/${id}`;
  type Values = ReturnType<typeof memoryFields>;
  const save = (values: Values, saved: Values) => {
    const precondition = { type: "content_sha256", content_sha256: saved.sha };
    return post(path, { ...changes(memoryBody(saved), memoryBody(values)), precondition });
  };
  return (
    <Loaded query={useGet<Memory>(path, {}, LIVE)}>
      {(memory) => (
        <section className="pane" aria-label="Memory">
          <header className="row">
            <code className="grow">{memory.path}</code>
            {!store.archived_at && (
              <>
                <FormButton
                  label="Edit memory"
                  action="Save"
                  icon={Pencil}
                  look="icon"
                  {...editing(path, memory, memoryFields, memoryBody)}
                  submit={save}
                >
                  <MemoryFields />
                </FormButton>
                <DeleteButton path={path} noun="memory" name={memory.path} mayBeUndone>
                  Agents no longer see it. Its history stays, and you can restore it from there.
                </DeleteButton>
              </>
            )}
          </header>
          <Code text={memory.content ?? ""} />
        </section>
      )}
    </Loaded>
  );
}

interface ChangeProps {
  store: MemoryStore;
  version: MemoryVersion;
  before?: MemoryVersion;
  latest: MemoryVersion;
}

function Change({ store, version, before, latest }: ChangeProps) {
  const [, navigate] = useLocation();
  const { id, path, content, operation, created_at, redacted_at } = version;
  const session = version.created_by.session_id;
  const isRenamed = Boolean(path && before?.path && path !== before.path);
  const isSameText = content === before?.content;
  const isPast = id !== latest.id;
  const base = `/memory_stores/${store.id}`;
  const restore = async () => {
    const to = latest.operation === "deleted" ? "" : `/${version.memory_id}`;
    navigate(`/memory/${store.id}/${(await post<Memory>(`${base}/memories${to}`, { path, content })).id}`);
  };
  const redact = () => post(`${base}/memory_versions/${id}/redact`);
  const body = () => {
    if (redacted_at) return <p className="muted padded">This version was redacted.</p>;
    if (before?.redacted_at) return operation !== "deleted" && <Uncompared text={content ?? ""} />;
    return !isSameText && <Diff before={before?.content ?? ""} after={content ?? ""} lines={20} />;
  };
  return (
    <section className="pane">
      <header className="row">
        <span className="grow">
          {isRenamed ? (isSameText ? "Renamed" : "Renamed and modified") : words(operation)}{" "}
          {isRenamed && (
            <>
              from <code>{before?.path}</code> to <code>{path}</code>{" "}
            </>
          )}
          {session ? <Link href={`/sessions/${session}`}>by a session</Link> : "with an API key"}
        </span>
        <small>
          <Ago at={created_at} />
        </small>
        {isPast && content !== null && !store.archived_at && (
          <FormButton label="Restore version" action="Restore" icon={Undo2} look="icon" submit={restore}>
            <p>
              The text of {date(created_at)} is saved again, at <code>{path}</code>.
            </p>
          </FormButton>
        )}
        {(isPast || operation === "deleted") && !redacted_at && (
          <FormButton label="Redact version" action="Redact" icon={EyeOff} look="icon" isDangerous submit={redact}>
            <p>The text and the path of the version of {date(created_at)} are erased. This cannot be undone.</p>
          </FormButton>
        )}
      </header>
      {body()}
    </section>
  );
}

function Uncompared({ text }: { text: string }) {
  return (
    <>
      <p className="muted padded">The version before it was redacted, so this is its whole text.</p>
      <Code text={text} lines={20} />
    </>
  );
}
