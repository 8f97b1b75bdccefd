import { useState } from "react";
import { Link } from "wouter";
import { Button } from "../../ui/Button";
import type { Column } from "../../ui/Table";

export const compareLink = (left: string, right: string) => `/sessions/compare?left=${left}&right=${right}`;

/** Lets the reader tick two sessions in a list, to compare them. A third takes the place of the first. */
export function usePair() {
  const [ticked, setTicked] = useState<string[]>([]);
  const box = (session: string, name: string, text?: string) => (
    <label className="check pick">
      <input
        type="checkbox"
        aria-label={`Compare ${name}`}
        checked={ticked.includes(session)}
        onChange={({ target }) =>
          setTicked(target.checked ? [...ticked.slice(-1), session] : ticked.filter((it) => it !== session))
        }
      />
      {text}
    </label>
  );
  const [left, right] = ticked;
  return {
    box,
    /** `of` gives an item's session, if it has one, and its name. */
    column: <T,>(of: (item: T) => [string | null, string]): Column<T> => ({
      name: "Compare",
      isNumber: true,
      isMinor: true,
      cell: (item) => {
        const [session, name] = of(item);
        return session && box(session, name);
      },
    }),
    bar: left && (
      <output className="pair row">
        {right ? (
          <Link className="button primary" href={compareLink(left, right)}>
            Compare the two
          </Link>
        ) : (
          "Tick one more to compare."
        )}
        <Button onClick={() => setTicked([])}>Clear</Button>
      </output>
    ),
  };
}
