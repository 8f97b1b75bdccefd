// A form holds `metadata` as a list, since a key may be blank or the same as another while it is typed.

import type { Metadata } from "../api/types";
import { Input, TextArea } from "./Fields";
import { Rows } from "./Rows";

export type Pair = { key: string; value: string };

export const pairsOf = (metadata: Metadata = {}) => Object.entries(metadata).map(([key, value]) => ({ key, value }));

export const metadataOf = (pairs: Pair[]): Metadata => Object.fromEntries(pairs.map((it) => [it.key, it.value]));

export function MetadataField({ needsValues }: { needsValues?: boolean }) {
  return (
    <Rows<Pair> label="Metadata" name="metadata" adds={{ "Add metadata": () => ({ key: "", value: "" }) }}>
      {(at, pair, pairs) => {
        const isRepeated = pairs.find((it) => it.key === pair.key) !== pair;
        return (
          <>
            <Input
              label="Key"
              name={at("key")}
              required
              ref={(input) => input?.setCustomValidity(isRepeated ? "Another row has this key." : "")}
            />
            <TextArea label="Value" name={at("value")} path={`metadata.${pair.key}`} rows={1} required={needsValues} />
          </>
        );
      }}
    </Rows>
  );
}
