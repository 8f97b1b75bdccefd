import { Code } from "../../text/Code";
import { Diff } from "../../text/Diff";
import { type Call, need } from "../log/calls";
import type { Feed } from "../log/feed";
import { directoryOf } from "../log/state";
import { OUTPUTS, useFile } from "../useFile";

/** The tool keeps a file's own line ends. */
const withoutReturns = (text: string) => text.replaceAll("\r\n", "\n");

/** What a `write` does to its file. The call has only the new text, so the old one comes from a snapshot. */
export function Overwrite({ feed, call, content, lines }: { feed: Feed; call: Call; content: string; lines: number }) {
  const moment = call.started ?? call.result ?? (need(call) && feed.story.entries.at(-1));
  const path = pathInSnapshot(feed, call);
  const old = useFile({ session: feed.id, event: moment?.id ?? "", path: path ?? "" }, Boolean(moment && path));
  const before = old.data?.kind === "text" ? old.data.text : old.data?.kind === "absent" ? "" : undefined;
  if (path && before !== undefined) {
    return <Diff before={withoutReturns(before)} after={withoutReturns(content)} lines={lines} />;
  }
  return (
    <>
      {!old.isLoading && <p className="muted padded">This replaces whatever the file holds, which cannot be shown.</p>}
      <Code text={content} lines={lines} />
    </>
  );
}

/** None if no snapshot would have the file as it is. */
function pathInSnapshot({ state, story }: Feed, { use, started }: Call) {
  if (!state || use.raw.extra) return undefined;
  const directory = directoryOf(state);
  // Files that are not the session's own making are first looked at when its sandbox starts.
  const isUnseen = directory || state.definition.resources.some((it) => it.type.endsWith("repository"));
  if (isUnseen && !started && !story.hasSnapshot) return undefined;
  const root = `${directory ?? "/workspace"}/`;
  const given = String(use.input.file_path);
  const path = (given.startsWith(root) ? given.slice(root.length) : given).replace(/^(\.\/)+/, "");
  const isOutside = path.startsWith("/") ? directory || !path.startsWith(`${OUTPUTS}/`) : path.startsWith("~");
  return isOutside || path.split("/").includes("..") ? undefined : path;
}
