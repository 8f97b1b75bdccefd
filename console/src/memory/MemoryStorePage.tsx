import { FileText, FileX, NotebookText, Pencil, Plus } from "lucide-react";
import { Redirect, useLocation } from "wouter";
import { LIVE, useGet, useList } from "../api/queries";
import type { Memory, MemoryStore, MemoryVersion } from "../api/types";
import { DeploymentsUsing } from "../deployments/needs";
import { bytes } from "../format";
import { Archived } from "../ui/Badge";
import { FormButton } from "../ui/Dialog";
import { editing } from "../ui/Form";
import { ArchiveButton, DeleteButton, useCreate } from "../ui/Lifecycle";
import { Id, Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { More } from "../ui/Table";
import { MemoryFields, memoryBody, memoryFields, StoreFields, storeBody, storeFields } from "./fields";
import { MemoryView } from "./MemoryView";

export function MemoryStorePage({ id, memory }: { id: string; memory?: string }) {
  const query = useGet<MemoryStore>(`/memory_stores/${id}`, {}, LIVE);
  return <Loaded query={query}>{(store) => <View store={store} open={memory} />}</Loaded>;
}

interface Props {
  store: MemoryStore;
  /** The id of the memory on show. */
  open?: string;
}

function View({ store, open }: Props) {
  const { id, name, description, archived_at } = store;
  const path = `/memory_stores/${id}`;
  const creating = useCreate(`${path}/memories`, memoryFields(), memoryBody, `/memory/${id}`);
  const ending = { path, name, noun: "store", warning: <DeploymentsUsing id={id} /> };
  const about = (
    <>
      {description && <span>{description}</span>} <Id id={id} />
    </>
  );
  const actions = (
    <>
      {!archived_at && (
        <>
          <FormButton
            label="Edit store"
            action="Save"
            icon={Pencil}
            look="icon"
            {...editing(path, store, storeFields, storeBody)}
          >
            <StoreFields />
          </FormButton>
          <ArchiveButton {...ending}>
            It stays readable, takes no more changes, and no new session can use it.
          </ArchiveButton>
        </>
      )}
      <DeleteButton {...ending} goTo="/memory">
        The store is erased, with its memories and their history.
      </DeleteButton>
      {!archived_at && (
        <FormButton label="New memory" action="Create memory" icon={Plus} look="primary" {...creating}>
          <MemoryFields />
        </FormButton>
      )}
    </>
  );
  return (
    <Page title={name} badge={<Archived item={store} />} about={about} actions={actions}>
      <Memories store={store} open={open} />
    </Page>
  );
}

function Memories({ store, open }: Props) {
  const [, navigate] = useLocation();
  const path = `/memory_stores/${store.id}`;
  const list = useList<Memory>(`${path}/memories`, { limit: 100 }, LIVE);
  const deleted = useList<MemoryVersion>(`${path}/memory_versions`, { operation: "deleted", limit: 20 }, LIVE);
  const href = (memory: string) => `/memory/${store.id}/${memory}`;
  const opens = (memory: string) => ({ "aria-current": memory === open, onClick: () => navigate(href(memory)) });
  const first = list.data && (list.data[0]?.id ?? deleted.data?.[0]?.memory_id);
  if (!open && first) return <Redirect replace to={href(first)} />;
  return (
    <Loaded query={list}>
      {(memories) =>
        open ? (
          <div className="split">
            <nav className="tree bounded" aria-label="Memories">
              {memories.map(({ id, path, content_size_bytes }) => (
                <button key={id} type="button" {...opens(id)}>
                  <FileText /> <span className="grow">{path}</span> <small>{bytes(content_size_bytes)}</small>
                </button>
              ))}
              <More list={list} />
              {Boolean(deleted.data?.length) && <h3>Deleted</h3>}
              {deleted.data?.map(({ id, memory_id, path }) => (
                <button key={id} type="button" className="muted" {...opens(memory_id)}>
                  <FileX /> <span className="grow">{path ?? "Redacted"}</span>
                </button>
              ))}
              <More list={deleted} />
            </nav>
            <MemoryView key={open} store={store} id={open} />
          </div>
        ) : (
          <Empty icon={NotebookText} title="Nothing has been remembered yet" />
        )
      }
    </Loaded>
  );
}
