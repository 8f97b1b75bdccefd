import { type StructuredPatch, structuredPatch } from "diff";
import { useMemo, useState } from "react";
import { plural } from "../format";
import { ShowAll, visible } from "./Code";

const GAP = "@@";
const LOOKS: Record<string, string> = { "+": "added", "-": "removed", "@": "gap" };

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
  if (patch) return linesOf(patch);
  const marked = (mark: string, text: string) => (text ? text.split("\n").map((line) => mark + line) : []);
  return [...marked("-", before), ...marked("+", after)];
}

export function linesOf({ hunks }: StructuredPatch) {
  return hunks.flatMap((hunk, index) => (index ? [GAP, ...hunk.lines] : hunk.lines));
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
            {line.startsWith(GAP) ? "" : visible(line.slice(1))}
          </span>
        ))}
      </pre>
      {shown.length < all.length && (
        <ShowAll onClick={() => setWhole(true)}>{plural(all.length - shown.length, "more line")}</ShowAll>
      )}
    </div>
  );
}
