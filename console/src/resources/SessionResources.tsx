import { FolderOpen, KeyRound, Plus } from "lucide-react";
import { Link } from "wouter";
import { post } from "../api/client";
import { useGet } from "../api/queries";
import type { Mounted, Session, StoredFile } from "../api/types";
import { FormButton } from "../ui/Dialog";
import { Secret } from "../ui/Fields";
import { DeleteButton } from "../ui/Lifecycle";
import { Section } from "../ui/Page";
import { Empty } from "../ui/States";
import { type Column, Named, Table } from "../ui/Table";
import { ACCESS, checkoutOf, UploadFields } from "./fields";

/** Once a session is made, the API adds only uploads, and removes no memory store. */
export function SessionResources({ session }: { session: Session }) {
  const path = `/sessions/${session.id}/resources`;
  const mayChange = !session.archived_at && !session.directory && session.status !== "terminated";
  const columns: Column<Mounted>[] = [
    { name: "Resource", cell: (it) => <Source resource={it} /> },
    { name: "Mount path", cell: (it) => <code>{it.mount_path}</code> },
    { name: "Actions", isNumber: true, cell: (it) => mayChange && <Actions path={`${path}/${it.id}`} resource={it} /> },
  ];
  const add = (
    <FormButton
      label="Add an upload"
      action="Add"
      icon={Plus}
      draft={path}
      initial={{ file_id: "", mount_path: "" }}
      submit={({ file_id, mount_path }) => post(path, { type: "file", file_id, mount_path: mount_path.trim() || null })}
    >
      <UploadFields />
    </FormButton>
  );
  return (
    <div className="scrolls">
      <Section title="Resources" aside={mayChange && add}>
        {session.resources.length ? (
          <Table items={session.resources} columns={columns} />
        ) : (
          <Empty icon={FolderOpen} title="It has no resources">
            <p>Repositories and memory stores are given when a session is made.</p>
          </Empty>
        )}
      </Section>
    </div>
  );
}

function Source({ resource }: { resource: Mounted }) {
  const { url, file_id, memory_store_id, name, access, instructions } = resource;
  const file = useGet<StoredFile>(`/files/${file_id}`, {}, { enabled: Boolean(file_id) }).data;
  if (file_id) return <Named name={file?.filename ?? file_id} detail="Upload" />;
  if (url) return <Named name={url} detail={checkoutOf(resource) || "The default branch"} />;
  return (
    <Link href={`/memory/${memory_store_id}`}>
      <Named name={name ?? ""} detail={[ACCESS[access ?? "read_write"], instructions].filter(Boolean).join(". ")} />
    </Link>
  );
}

function Actions({ path, resource: { type, url, mount_path } }: { path: string; resource: Mounted }) {
  if (type === "memory_store") return null;
  return (
    <>
      {url && (
        <FormButton
          label="Replace token"
          action="Save"
          icon={KeyRound}
          look="icon"
          draft={path}
          initial={{ authorization_token: "" }}
          submit={(values) => post(path, values)}
        >
          <Secret label={`Token for ${url}`} name="authorization_token" required />
        </FormButton>
      )}
      <DeleteButton path={path} noun="resource" name={mount_path} mayBeUndone={!url}>
        {url ? "Its token is erased, and its clone stays." : "The session's copy is erased, and the upload stays."}
      </DeleteButton>
    </>
  );
}
