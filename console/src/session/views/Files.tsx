import { parsePatch } from "diff";
import { FileDiff } from "lucide-react";
import { useState } from "react";
import { useGet } from "../../api/queries";
import { plural } from "../../format";
import { visible } from "../../text/Code";
import { DiffLines, linesOf } from "../../text/Diff";
import { Status } from "../../ui/Badge";
import { Button, Segments } from "../../ui/Button";
import { Empty, Loaded } from "../../ui/States";
import type { Story } from "../log/story";
import { FileBrowser } from "./FileBrowser";

const VIEWS = ["Changes", "All files"] as const;
const FILES_AT_ONCE = 50;

interface Difference {
  data: { path: string; change: string; is_directory: boolean }[];
  patch: string;
}

export function Files({ id, story }: { id: string; story: Story }) {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Changes");
  // While the agent works, the files are read only when asked, so that they hold still.
  const last = story.entries.at(-1);
  const [held, hold] = useState(last);
  if (story.status === "idle" && held !== last) hold(last);
  if (!held) return null;
  return (
    <div className="scrolls stack">
      <div className="row">
        <Segments label="Files" options={VIEWS} value={view} onChange={setView} />
        <span className="grow muted">As of event {held.position}</span>
        {held !== last && <Button onClick={() => hold(last)}>Show the latest</Button>}
      </div>
      {view === "Changes" ? (
        <Changes id={id} to={held.id} />
      ) : (
        <div className="split">
          <FileBrowser session={id} event={held.id} />
        </div>
      )}
    </div>
  );
}

function Changes({ id, to }: { id: string; to: string }) {
  const difference = useGet<Difference>(`/sessions/${id}/diff`, { to, patch: true });
  const [shown, setShown] = useState(FILES_AT_ONCE);
  return (
    <Loaded query={difference}>
      {({ data, patch }) => {
        const files = data.filter((it) => !it.is_directory);
        const hunks = hunksByPath(patch);
        if (!files.length) return <Empty icon={FileDiff} title="No file has changed" />;
        return (
          <>
            {files.slice(0, shown).map(({ path, change }) => (
              <section key={path} className="pane" aria-label={path}>
                <header className="row">
                  <code className="grow clipped">{visible(path)}</code> <Status of={change} />
                </header>
                {hunks.has(path) && <DiffLines all={hunks.get(path) ?? []} lines={60} />}
              </section>
            ))}
            {files.length > shown && (
              <Button onClick={() => setShown(shown * 2)}>Show more of {plural(files.length - shown, "file")}</Button>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function hunksByPath(patch: string) {
  const found = new Map<string, string[]>();
  for (const file of parsePatch(patch)) {
    const name = (file.newFileName === "/dev/null" ? file.oldFileName : file.newFileName) ?? "";
    if (file.hunks.length) found.set(name.replace(/^[ab]\//, ""), linesOf(file));
  }
  return found;
}
