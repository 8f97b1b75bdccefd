import { Download, FileUp, Upload } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { download, post } from "../api/client";
import { useAction, useList } from "../api/queries";
import type { StoredFile } from "../api/types";
import { DeploymentsUsing } from "../deployments/needs";
import { bytes } from "../format";
import { Ago, Badge } from "../ui/Badge";
import { IconButton, Segments } from "../ui/Button";
import { FormButton } from "../ui/Dialog";
import { Files, Select } from "../ui/Fields";
import { DeleteButton } from "../ui/Lifecycle";
import { Page } from "../ui/Page";
import { Empty, Problem } from "../ui/States";
import { type Column, ListTable, Named } from "../ui/Table";

const VIEWS = ["Uploads", "Sessions' files"] as const;
const LIFETIMES = { 0: "Until it is deleted", 86400: "A day", 604800: "A week", 7776000: "90 days" };
const BLANK = { file: [] as File[], seconds: "0" };

async function upload({ file, seconds }: typeof BLANK) {
  const body = new FormData();
  if (seconds !== "0") body.append("expires_in_seconds", seconds);
  for (const it of file) body.append("file", it);
  await post("/files", body);
}

export function Uploads() {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Uploads");
  const isUploads = view === "Uploads";
  const list = useList<StoredFile>("/files", { has_scope: !isUploads });
  const saving = useAction(({ id, filename }: StoredFile) => download(`/files/${id}/content`, {}, filename));
  const columns: Column<StoredFile>[] = [
    { name: "File", cell: (it) => <Named name={it.filename} detail={<code>{it.id}</code>} badge={expired(it)} /> },
    { name: "Size", isNumber: true, cell: (it) => bytes(it.size_bytes) },
    isUploads
      ? { name: "Expires", isMinor: true, cell: (it) => (it.expires_at ? <Ago at={it.expires_at} /> : "Never") }
      : {
          name: "Kind",
          cell: (it) => <Link href={`/sessions/${it.scope?.id}`}>{it.downloadable ? "Output" : "Input"}</Link>,
        },
    { name: "Added", isNumber: true, isMinor: true, cell: (it) => <Ago at={it.created_at} /> },
    {
      name: "Actions",
      isNumber: true,
      cell: (it) => (
        <>
          {it.downloadable && <IconButton icon={Download} label="Download" onClick={() => saving.mutate(it)} />}
          <DeleteButton
            path={`/files/${it.id}`}
            noun="file"
            name={it.filename}
            warning={<DeploymentsUsing id={it.id} />}
          >
            The file is erased.
          </DeleteButton>
        </>
      ),
    },
  ];
  const actions = (
    <>
      <Segments label="Files" options={VIEWS} value={view} onChange={setView} />
      <FormButton
        label="Upload a file"
        action="Upload"
        icon={Upload}
        look="primary"
        initial={BLANK}
        submit={(values) => upload(values).then(() => setView("Uploads"))}
      >
        <Files label="File" name="file" required />
        <Select label="Keep it for" name="seconds" options={LIFETIMES} />
      </FormButton>
    </>
  );
  const empty = (
    <Empty icon={FileUp} title={isUploads ? "No uploads yet" : "No session has files"}>
      <p>
        {isUploads
          ? "Upload one, and give it to a new session or a deployment."
          : "Their inputs and outputs show here."}
      </p>
    </Empty>
  );
  return (
    <Page title="Uploads" about="Files that sessions can be given." actions={actions}>
      <Problem error={saving.error} />
      <ListTable list={list} columns={columns} empty={empty} />
    </Page>
  );
}

const expired = (file: StoredFile) => Date.parse(file.expires_at ?? "") < Date.now() && <Badge>Expired</Badge>;
