import { Download } from "lucide-react";
import type { ReactNode } from "react";
import { download } from "../../api/client";
import { useAction } from "../../api/queries";
import { lastName } from "../../format";
import { visible } from "../../text/Code";
import { IconButton } from "../../ui/Button";
import { Problem } from "../../ui/States";
import { contentRoute, type FileAt, type FileContent } from "../useFile";

const WHY_NOT = {
  binary: "This is a binary file. Download it to see it.",
  large: "This is too large to show. Download it to see it.",
  absent: "There is no such file at this event.",
  unkept: "This is a link, or snapshots leave it out.",
};

export function NoText({ kind }: { kind: Exclude<FileContent["kind"], "text"> }) {
  return <p className="muted padded">{WHY_NOT[kind]}</p>;
}

export function FileView(props: { label: string; file: FileAt; badge?: ReactNode; children: ReactNode }) {
  const { label, file, badge, children } = props;
  const saving = useAction(() => download(...contentRoute(file), lastName(file.path)));
  return (
    <section className="pane file" aria-label={label}>
      <header className="row">
        <code className="grow">{visible(file.path)}</code>
        {badge}
        <IconButton icon={Download} label="Download" isBusy={saving.isPending} onClick={() => saving.mutate()} />
      </header>
      <Problem error={saving.error} />
      {children}
    </section>
  );
}
