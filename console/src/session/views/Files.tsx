import { parsePatch } from "diff";
import { FileDiff } from "lucide-react";
import { useState } from "react";
import { useGet } from "../../api/queries";
import { plural } from "../../format";
import { Diff, DiffLines, linesOf } from "../../text/Diff";
import { Status } from "../../ui/Badge";
import { Button, Segments } from "../../ui/Button";
import { Empty, Loaded, Problem, Waiting } from "../../ui/States";
import type { Story } from "../log/story";
import { type FileAt, useFile } from "../useFile";
import { FileBrowser } from "./FileBrowser";
import { FileView, NoText } from "./FileView";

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
  const first = story.entries[0];
  if (!first || !held) return null;
  return (
    <div className="scrolls stack">
      <div className="row wrap">
        <Segments label="Files" options={VIEWS} value={view} onChange={setView} />
        <span className="grow muted">As of event {held.position}</span>
        {held !== last && <Button onClick={() => hold(last)}>Show the latest</Button>}
      </div>
      {view === "Changes" ? (
        <Changes id={id} from={first.id} to={held.id} />
      ) : (
        <div className="split">
          <FileBrowser session={id} event={held.id} />
        </div>
      )}
    </div>
  );
}

function Changes({ id, from, to }: { id: string; from: string; to: string }) {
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
            {files.slice(0, shown).map(({ path, change }) => {
              const at = (event: string) => ({ session: id, event, path });
              const before = change === "added" ? undefined : at(from);
              const after = change === "removed" ? undefined : at(to);
              const lines = hunks.get(path);
              return (
                <FileView key={path} label={path} file={after ?? at(from)} badge={<Status of={change} />}>
                  {lines ? <DiffLines all={lines} lines={60} /> : <Unpatched {...{ before, after }} />}
                </FileView>
              );
            })}
            {files.length > shown && (
              <Button onClick={() => setShown(shown * 2)}>Show more of {plural(files.length - shown, "file")}</Button>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

/** For what the patch leaves out: outputs, and files that are binary, empty or the same but for their mode. */
function Unpatched({ before, after }: { before?: FileAt; after?: FileAt }) {
  const none = { session: "", event: "", path: "" };
  const sides = [useFile(before ?? none, Boolean(before)), useFile(after ?? none, Boolean(after))];
  if (sides.some((it) => it.isLoading)) return <Waiting />;
  const error = sides.find((it) => it.error)?.error;
  if (error) return <Problem error={error} />;
  const other = sides.findLast((it) => it.data && it.data.kind !== "text")?.data;
  if (other && other.kind !== "text") return <NoText kind={other.kind} />;
  const [old = "", now = ""] = sides.map(({ data }) => (data?.kind === "text" ? data.text : ""));
  if (old !== now) return <Diff before={old} after={now} lines={60} />;
  return <p className="muted padded">{before && after ? "Its text is the same." : "It is empty."}</p>;
}

function hunksByPath(patch: string) {
  const found = new Map<string, string[]>();
  for (const file of parsePatch(patch)) {
    const name = (file.newFileName === "/dev/null" ? file.oldFileName : file.newFileName) ?? "";
    if (file.hunks.length) found.set(name.replace(/^[ab]\//, ""), linesOf(file));
  }
  return found;
}
