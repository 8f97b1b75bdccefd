import { SearchX } from "lucide-react";
import { useDeferredValue, useMemo, useState } from "react";
import type { Entry } from "../../api/entries";
import { clock, count, plural } from "../../format";
import { Empty } from "../../ui/States";
import { VirtualList } from "../../ui/VirtualList";
import type { Story } from "../log/story";
import type { Selection } from "../selection";
import { useStepKeys } from "../useStepKeys";

export function RawLog({ story, selection }: { story: Story; selection: Selection }) {
  const [typed, setTyped] = useState("");
  const wanted = useDeferredValue(typed.trim().toLowerCase());
  const matches = useMatches(story.entries, wanted);
  const selected = story.entry(selection.event);
  const current = selected ? matches.lastIndexOf(selected) : -1;
  useStepKeys(matches, current, (entry) => selection.select(entry.id));
  return (
    <>
      <div className="toolbar row">
        <input
          type="search"
          aria-label="Search the log"
          placeholder="Search by type or text"
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
        <output className="muted">
          {wanted && `${count(matches.length)} of `}
          {plural(story.entries.length, "event")}
        </output>
      </div>
      {matches.length === 0 ? (
        <Empty icon={SearchX} title="No event matches" />
      ) : (
        <VirtualList key={wanted} label="Raw log" items={matches} rowHeight={30} follows reveal={current}>
          {(entry) => (
            <button
              type="button"
              className="line log-line"
              aria-current={entry === selected}
              data-undone={story.rewinds.isUndone(entry) || undefined}
              onClick={() => selection.select(entry.id)}
            >
              <small>{entry.position}</small>
              <small className="minor">{clock(entry.processed_at)}</small>
              <code data-source={entry.type.split(".")[0]}>{entry.type}</code>
              <code className="muted minor">{preview(entry)}</code>
            </button>
          )}
        </VirtualList>
      )}
    </>
  );
}

/** A log only grows, so one search looks at each entry once. */
function useMatches(entries: Entry[], wanted: string) {
  const search = useMemo(() => ({ wanted, searched: 0, found: [] as Entry[] }), [wanted]);
  if (!wanted) return entries;
  // It may be a piece of the JSON, or of a text in it, where quotes and backslashes are escaped.
  const forms = [wanted, JSON.stringify(wanted).slice(1, -1)];
  for (const entry of entries.slice(search.searched)) {
    const text = JSON.stringify(entry).toLowerCase();
    if (forms.some((form) => text.includes(form))) search.found.push(entry);
  }
  search.searched = entries.length;
  return search.found;
}

function preview({ position, id, thread_id, processed_at, type, ...fields }: Entry) {
  return JSON.stringify(fields).slice(1, -1).slice(0, 240);
}
