import { useEffect, useId } from "react";
import { isSame } from "../api/changes";
import { readDraft, useDraft, writeDraft } from "../api/drafts";
import type { Json } from "../api/types";

interface Edit {
  value: unknown;
  /** What was saved when the edit began. */
  base: unknown;
  isSecret?: boolean;
}

type Edits = Record<string, Edit>;

/** A token is often pasted as part of a URL. */
const holdsSecret = ({ isSecret, value }: Edit) => isSecret || /https?:\/\/[^\s/"]+@/.test(JSON.stringify(value));

/** A form's draft. It holds only the fields that were edited, so the others follow what is `saved`. */
export function useEdits<T extends object>(name: string | undefined, saved: T) {
  const unnamed = useId();
  const draft = name ?? unnamed;
  useEffect(() => () => writeDraft(unnamed, undefined), [unnamed]);
  const [edits = {}] = useDraft<Edits>(draft);
  const field = (of: T, name: string) => (of as Json)[name];
  const rewrite = (change: (edits: [string, Edit][]) => [string, Edit][]) => {
    const next = change(Object.entries(readDraft<Edits>(draft) ?? {}));
    const storable = name ? next.filter(([, edit]) => !holdsSecret(edit)) : [];
    writeDraft(draft, Object.fromEntries(next), storable.length ? Object.fromEntries(storable) : null);
  };
  const over = (base: T): T => ({
    ...base,
    ...Object.fromEntries(Object.entries(edits).map(([name, edit]) => [name, edit.value])),
  });
  const values = over(saved);
  return {
    values,
    over,
    isChanged: !isSame(values, saved),

    /** The edited fields that someone else has since given another value. */
    conflicts: (latest: T) =>
      Object.entries(edits)
        .filter(([name, { base, value }]) => ![base, value].some((it) => isSame(it, field(latest, name))))
        .map(([name]) => name),

    edit(fields: Partial<T>, isSecret?: boolean) {
      const given = Object.entries(fields).filter(([name, value]) => !isSame(value, field(saved, name)));
      const base = (name: string) => (name in edits ? edits[name]?.base : field(saved, name));
      rewrite((all) => [
        ...all.filter(([name]) => !(name in fields)),
        ...given.map(([name, value]): [string, Edit] => [name, { value, base: base(name), isSecret }]),
      ]);
    },

    /** Ends the edits that were `sent`. Those that are left now begin from `latest`. */
    settle: (latest: T, sent: Partial<T> = {}) =>
      rewrite((all) =>
        all
          .filter(([name, { value }]) => !isSame(value, field(sent as T, name)))
          .map(([name, edit]) => [name, { ...edit, base: field(latest, name) }]),
      ),

    discard: () => writeDraft(draft, undefined),
  };
}
