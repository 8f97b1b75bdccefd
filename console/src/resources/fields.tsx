// The files, repositories and memory stores that a new session or a deployment is given.

import type { Resource } from "../api/types";
import { ChooseOne } from "../ui/Choose";
import { Input, Secret, Select, TextArea } from "../ui/Fields";
import { Rows } from "../ui/Rows";

export const ACCESS = { read_write: "Read and write", read_only: "Read only" };

export type Row = ReturnType<typeof rowOf>;

/** A token is a field of its own, outside its row, so that the row can be stored and shown in a conflict. */
export type Values = { resources: Row[] } & { [token: `token ${string}`]: string | undefined };

export const tokenOf = (row: Row) => `token ${row.key}` as const;

export const checkoutOf = ({ checkout }: Resource) => checkout?.name ?? checkout?.sha ?? "";

/** Its `key` stays the same while the row is edited or moves. */
function rowOf(resource: Resource, key: string) {
  const { type, file_id = "", memory_store_id = "", url = "" } = resource;
  const mount_path = resource.mount_path ?? "";
  if (type === "file") return { key, type, file_id, mount_path };
  if (type === "github_repository") return { key, type, url, checkout: checkoutOf(resource), mount_path };
  return {
    key,
    type,
    memory_store_id,
    access: resource.access ?? "read_write",
    instructions: resource.instructions ?? "",
  };
}

export const rowsOf = (resources: Resource[] = []) =>
  resources.map((it, index) => rowOf(it, `${index}${it.url ?? ""}`));

export function resourcesOf(values: Values) {
  return values.resources.map((row) => {
    const { key, ...resource } = row;
    if (row.type === "memory_store") return { ...resource, instructions: row.instructions.trim() || undefined };
    const mount_path = row.mount_path.trim() || undefined;
    if (row.type === "file") return { ...resource, mount_path };
    const name = row.checkout.trim();
    const checkout = /^([\da-f]{40}|[\da-f]{64})$/i.test(name)
      ? { type: "commit", sha: name }
      : { type: "branch", name };
    const authorization_token = values[tokenOf(row)] || undefined;
    return { ...resource, url: row.url.trim(), checkout: name ? checkout : undefined, mount_path, authorization_token };
  });
}

const blank = (type: Resource["type"]) => () => rowOf({ type }, Math.random().toString(36).slice(2, 8));

const ADDS = {
  "Add an upload": blank("file"),
  "Add a repository": blank("github_repository"),
  "Add a memory store": blank("memory_store"),
};

export function ResourceFields() {
  return (
    <Rows label="Resources" name="resources" adds={ADDS}>
      {(at, row) => {
        if (row.type === "file") return <UploadFields at={at} />;
        return row.type === "memory_store" ? (
          <StoreFields at={at} />
        ) : (
          <RepositoryFields at={at} token={tokenOf(row)} />
        );
      }}
    </Rows>
  );
}

interface Props {
  at: (field: string) => string;
}

export function UploadFields({ at = String }: Partial<Props>) {
  return (
    <>
      <ChooseOne label="Upload" name={at("file_id")} list="/files" params={{ has_scope: false }} madeAt="/uploads" />
      <Input label="Mount path" name={at("mount_path")} placeholder="Its id" hint="Inside /mnt/session/uploads." />
    </>
  );
}

function RepositoryFields({ at, token }: Props & { token: string }) {
  const words = { authorization_token: "It must have no password, token, query or fragment. A token goes in “Token”." };
  return (
    <>
      <Input label="Repository's URL" name={at("url")} words={words} required />
      <Secret label="Token" name={token} path={at("authorization_token")} placeholder="Optional" />
      <Input label="Branch or full commit id" name={at("checkout")} placeholder="The default branch" />
      <Input label="Mount path" name={at("mount_path")} placeholder="Its name" hint="Inside /workspace." />
    </>
  );
}

function StoreFields({ at }: Props) {
  return (
    <>
      <ChooseOne label="Memory store" name={at("memory_store_id")} list="/memory_stores" madeAt="/memory" />
      <Select label="Access" name={at("access")} options={ACCESS} />
      <TextArea label="Instructions" name={at("instructions")} rows={1} placeholder="Optional" />
    </>
  );
}
