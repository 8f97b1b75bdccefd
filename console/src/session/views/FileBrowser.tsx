import { useQuery } from "@tanstack/react-query";
import { ChevronRight, Download, File, Folder, Link2 } from "lucide-react";
import { useState } from "react";
import { call, download } from "../../api/client";
import { useAction, useGet } from "../../api/queries";
import { bytes, lastName, plural } from "../../format";
import { Code, ShowAll, visible } from "../../text/Code";
import { IconButton } from "../../ui/Button";
import { Loaded, Problem } from "../../ui/States";

const OUTPUTS = "/mnt/session/outputs";
const LARGEST_SHOWN = 2_000_000;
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
  const [open, setOpen] = useState<Item>();
  const shared = { ...moment, open: open?.path, onOpen: setOpen };
  return (
    <>
      <div className="tree">
        <h3>/workspace</h3>
        <Directory {...shared} path="" />
        <h3>{OUTPUTS}</h3>
        <Directory {...shared} path={OUTPUTS} />
      </div>
      {open && <Content {...moment} key={open.path} file={open} />}
    </>
  );
}

type Listing = Moment & { open?: string; onOpen: (file: Item) => void };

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
  const name = <span className="grow clipped">{visible(lastName(item.path))}</span>;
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
        onClick={() => listing.onOpen(item)}
      >
        {item.type === "link" ? <Link2 /> : <File />} {name}
        <small>{item.target ?? item.reason ?? bytes(item.size_bytes ?? 0)}</small>
      </button>
    </li>
  );
}

function Content({ session, event, file }: Moment & { file: Item }) {
  const [route, params] = [`/sessions/${session}/tree/content`, { event_id: event, path: file.path }];
  const saving = useAction(() => download(route, params, lastName(file.path)));
  const text = useQuery({
    queryKey: [route, params],
    queryFn: async ({ signal }) => {
      if ((file.size_bytes ?? 0) > LARGEST_SHOWN) return null;
      const text = await (await call(route, { params, signal })).text();
      return text.includes("\0") ? null : text;
    },
  });
  return (
    <section className="pane" aria-label="File">
      <header className="row">
        <code className="grow clipped">{visible(file.path)}</code>
        <IconButton icon={Download} label="Download" onClick={() => saving.mutate()} />
      </header>
      <Problem error={saving.error} />
      <Loaded query={text}>
        {(text) =>
          text === null ? <p className="muted padded">Download it to see it.</p> : <Code text={text} lines={500} />
        }
      </Loaded>
    </section>
  );
}
