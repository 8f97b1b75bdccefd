import { ChevronRight, File, Folder, Link2 } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useGet } from "../../api/queries";
import { bytes, lastName, plural } from "../../format";
import { Code, ShowAll, visible } from "../../text/Code";
import { Loaded } from "../../ui/States";
import { type FileAt, OUTPUTS, useFile } from "../useFile";
import { FileView, NoText } from "./FileView";

const ENTRIES_AT_FIRST = 200;

interface Item {
  path: string;
  type: "file" | "directory" | "link" | "left_out";
  size_bytes?: number;
  target?: string;
  reason?: string;
}

interface Moment {
  session: string;
  event: string;
}

/** A session's files as of an event. The open file stays open as the event changes. */
export function FileBrowser(moment: Moment) {
  const [open, setOpen] = useState<string>();
  const shared = { ...moment, open, onOpen: setOpen };
  return (
    <>
      <div className="tree files">
        <h3>/workspace</h3>
        <Directory {...shared} path="" />
        <h3>{OUTPUTS}</h3>
        <Directory {...shared} path={OUTPUTS} />
      </div>
      {open && <Content key={open} file={{ ...moment, path: open }} />}
    </>
  );
}

type Listing = Moment & { open?: string; onOpen: (path: string) => void };

function Directory({ path, ...listing }: Listing & { path: string }) {
  const items = useGet<{ data: Item[] }>(`/sessions/${listing.session}/tree`, { event_id: listing.event, path });
  const [shown, setShown] = useState(ENTRIES_AT_FIRST);
  const rank = (item: Item) => Number(item.type !== "directory");
  return (
    <Loaded query={items}>
      {({ data }) => (
        <ul>
          {data
            .toSorted((a, b) => rank(a) - rank(b))
            .slice(0, shown)
            .map((item) => (
              <Node key={item.path} item={item} {...listing} />
            ))}
          {data.length === 0 && <li className="muted nothing">Empty</li>}
          {data.length > shown && (
            <ShowAll onClick={() => setShown(data.length)}>{plural(data.length - shown, "more file")}</ShowAll>
          )}
        </ul>
      )}
    </Loaded>
  );
}

function Node({ item, ...listing }: Listing & { item: Item }) {
  const [isOpen, setOpen] = useState(false);
  const name = <span className="grow">{visible(lastName(item.path))}</span>;
  if (item.type === "directory") {
    return (
      <li>
        <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Folder /> {name} <ChevronRight className="chevron" />
        </button>
        {isOpen && <Directory {...listing} path={item.path} />}
      </li>
    );
  }
  return (
    <li>
      <button
        type="button"
        disabled={item.type !== "file"}
        aria-current={item.path === listing.open}
        onClick={() => listing.onOpen(item.path)}
      >
        {item.type === "link" ? <Link2 /> : <File />} {name}
        <small>{item.target ?? item.reason ?? bytes(item.size_bytes ?? 0)}</small>
      </button>
    </li>
  );
}

function Content({ file }: { file: FileAt }) {
  const content = useFile(file);
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!content.isPending) box.current?.scrollIntoView({ block: "nearest" });
  }, [content.isPending]);
  return (
    <div ref={box}>
      <FileView label="File" file={file}>
        <Loaded query={content}>
          {(it) => (it.kind === "text" ? <Code text={it.text} lines={500} /> : <NoText kind={it.kind} />)}
        </Loaded>
      </FileView>
    </div>
  );
}
