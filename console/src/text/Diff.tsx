import { type StructuredPatch, structuredPatch } from "diff";
import { useMemo, useState } from "react";
import { plural } from "../format";
import { ShowAll, visible } from "./Code";

const GAP = "@";
const LOOKS: Record<string, string> = { "+": "added", "-": "removed", [GAP]: "gap" };

interface Props {
  before: string;
  after: string;
  lines?: number;
}

export function Diff({ before, after, lines }: Props) {
  const changes = useMemo(() => compare(before, after), [before, after]);
  return changes.length ? <DiffLines all={changes} lines={lines} /> : <p className="muted padded">No difference.</p>;
}

function compare(before: string, after: string) {
  const ended = (text: string) => (text && !text.endsWith("\n") ? `${text}\n` : text);
  const patch = structuredPatch("", "", ended(before), ended(after), "", "", { context: 3, maxEditLength: 2000 });
  if (patch) return linesOf(patch, before.split("\n"));
  const marked = (mark: string, text: string) => (text ? text.split("\n").map((line) => mark + line) : []);
  return [...marked("-", before), ...marked("+", after)];
}

/** As in git, a gap names the unindented line of `before` that the lines after it stand under. */
export function linesOf({ hunks }: StructuredPatch, before: string[] = []) {
  return hunks.flatMap(({ oldStart, lines }, index) => {
    if (!index && oldStart <= 1) return lines;
    const isIndented = /^\s/.test(before[oldStart - 1] ?? "");
    const heading = isIndented ? before.slice(0, oldStart).findLast((line) => /^\w/.test(line)) : "";
    return [GAP + (heading ?? ""), ...lines];
  });
}

export function DiffLines({ all, lines = 400 }: { all: string[]; lines?: number }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? all : all.slice(0, lines);
  return (
    <div className="code diff">
      <pre>
        {shown.map((line, index) => (
          <span key={index} className={LOOKS[line.charAt(0)]}>
            <i>{line.startsWith(GAP) ? "⋯" : line.charAt(0)}</i>
            {visible(line.slice(1))}
          </span>
        ))}
      </pre>
      {shown.length < all.length && (
        <ShowAll onClick={() => setWhole(true)}>{plural(all.length - shown.length, "more line")}</ShowAll>
      )}
    </div>
  );
}
