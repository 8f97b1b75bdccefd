import type { Vault } from "../api/types";
import { Input } from "../ui/Fields";
import { MetadataField, metadataOf, pairsOf } from "../ui/Metadata";

export const fieldsOf = (vault?: Vault) => ({ name: vault?.display_name ?? "", metadata: pairsOf(vault?.metadata) });

export function bodyOf({ name, metadata }: ReturnType<typeof fieldsOf>) {
  return { display_name: name.trim(), metadata: metadataOf(metadata) };
}

export function VaultFields() {
  return (
    <>
      <Input label="Name" name="name" path="display_name" required />
      <MetadataField />
    </>
  );
}
