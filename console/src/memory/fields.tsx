// The forms of a store and of a memory.

import type { Memory, MemoryStore } from "../api/types";
import { Input, TextArea } from "../ui/Fields";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";

export const storeFields = (store?: MemoryStore) => ({
  name: store?.name ?? "",
  description: store?.description ?? "",
  metadata: pairsOf(store?.metadata),
});

export function storeBody({ name, description, metadata }: ReturnType<typeof storeFields>) {
  return { name: name.trim(), description: description.trim(), metadata: metadataOf(metadata) };
}

export function StoreFields() {
  return (
    <>
      <Input label="Name" name="name" required />
      <TextArea label="Description" name="description" placeholder="Optional" hint="Agents read it." />
      <MetadataField />
    </>
  );
}

export function memoryFields(memory?: Memory) {
  const content = memory?.content ?? "";
  // A text area turns every line break into LF.
  const isCrlf = content.includes("\r\n") && !/(?<!\r)\n/.test(content);
  return { path: memory?.path ?? "", content, isCrlf, sha: memory?.content_sha256 };
}

export function memoryBody({ path, content, isCrlf }: ReturnType<typeof memoryFields>) {
  return { path: path.trim().replace(/^\/?/, "/"), content: isCrlf ? content.replace(/\r?\n/g, "\r\n") : content };
}

export function MemoryFields() {
  const words = { collides: "Another memory has this path, or one above or below it." };
  return (
    <>
      <Input label="Path" name="path" placeholder="/notes.md" words={words} required />
      <TextArea label="Text" name="content" className="mono roomy wide" />
    </>
  );
}
