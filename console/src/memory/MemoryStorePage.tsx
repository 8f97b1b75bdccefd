import { FileText, NotebookText } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useGet, useList } from "../api/queries";
import type { Memory, MemoryStore, MemoryVersion } from "../api/types";
import { bytes, words } from "../format";
import { Code } from "../text/Code";
import { Diff } from "../text/Diff";
import { Ago, Archived } from "../ui/Badge";
import { Id, Page, Section } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { More } from "../ui/Table";

export function MemoryStorePage({ id }: { id: string }) {
  const path = `/memory_stores/${id}`;
  const about = (store: MemoryStore) => (
    <>
      {store.description && <span>{store.description}</span>} <Id id={id} />
    </>
  );
  return (
    <Loaded query={useGet<MemoryStore>(path)}>
      {(store) => (
        <Page title={store.name} badge={<Archived item={store} />} about={about(store)}>
          <Memories store={path} />
        </Page>
      )}
    </Loaded>
  );
}

function Memories({ store }: { store: string }) {
  const list = useList<Memory>(`${store}/memories`, { limit: 100 });
  const [choice, choose] = useState<string>();
  const open = choice ?? list.data?.[0]?.id;
  return (
    <Loaded query={list}>
      {(memories) =>
        open ? (
          <div className="split">
            <div className="tree">
              {memories.map(({ id, path, content_size_bytes }) => (
                <button key={id} type="button" title={path} aria-current={id === open} onClick={() => choose(id)}>
                  <FileText /> <span className="grow clipped">{path}</span> <small>{bytes(content_size_bytes)}</small>
                </button>
              ))}
              <More list={list} />
            </div>
            <MemoryView key={open} store={store} id={open} />
          </div>
        ) : (
          <Empty icon={NotebookText} title="Nothing has been remembered yet" />
        )
      }
    </Loaded>
  );
}

function MemoryView({ store, id }: { store: string; id: string }) {
  const memory = useGet<Memory>(`${store}/memories/${id}`);
  const history = useList<MemoryVersion>(`${store}/memory_versions`, { memory_id: id, view: "full", limit: 20 });
  return (
    <div className="stack roomy">
      <Loaded query={memory}>
        {({ path, content }) => (
          <section className="pane" aria-label="Memory">
            <header>
              <code>{path}</code>
            </header>
            <Code text={content ?? ""} />
          </section>
        )}
      </Loaded>
      <Section title="History">
        <Loaded query={history}>
          {(versions) =>
            // The last one that is loaded waits for its predecessor.
            versions
              .slice(0, history.hasNextPage ? -1 : undefined)
              .map((version, index) => <Change key={version.id} version={version} before={versions[index + 1]} />)
          }
        </Loaded>
        <More list={history} />
      </Section>
    </div>
  );
}

function Change({ version, before }: { version: MemoryVersion; before?: MemoryVersion }) {
  const session = version.created_by.session_id;
  return (
    <section className="pane">
      <header className="row">
        <span className="grow">
          {words(version.operation)}{" "}
          {session ? <Link href={`/sessions/${session}`}>by a session</Link> : "through the API"}
        </span>
        <small>
          <Ago at={version.created_at} />
        </small>
      </header>
      {version.redacted_at ? (
        <p className="muted padded">This version was redacted.</p>
      ) : (
        <Diff before={before?.content ?? ""} after={version.content ?? ""} lines={20} />
      )}
    </section>
  );
}
