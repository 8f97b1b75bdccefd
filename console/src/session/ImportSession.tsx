import { Upload } from "lucide-react";
import { useLocation } from "wouter";
import { post } from "../api/client";
import type { Session } from "../api/types";
import { ChooseOne } from "../ui/Choose";
import { FormButton } from "../ui/Dialog";
import { Check, Files } from "../ui/Fields";

const BLANK = { file: [] as File[], agent_id: "", environment_id: "", files: true };

export function ImportSession() {
  const [, navigate] = useLocation();
  const submit = async ({ file: [file], ...params }: typeof BLANK) =>
    navigate(`/sessions/${(await post<Session>("/sessions/import", file, params)).id}`);
  return (
    <FormButton label="Import session" action="Import" icon={Upload} look="icon" initial={BLANK} submit={submit}>
      <Files label="Exported session" name="file" accept=".jsonl" required />
      <ChooseOne label="Agent" name="agent_id" list="/agents" />
      <ChooseOne label="Environment" name="environment_id" list="/environments" />
      <Check label="With its files" name="files" />
    </FormButton>
  );
}
