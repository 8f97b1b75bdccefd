import { Archive, Trash2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { post, remove } from "../api/client";
import { FormButton } from "./Dialog";
import { Check } from "./Fields";

interface Props {
  path: string;
  noun: string;
  /** What follows from it. */
  children: string;
}

export function ArchiveButton({ path, noun, children }: Props) {
  const submit = () => post(`${path}/archive`);
  return (
    <FormButton label={`Archive ${noun}`} action="Archive" icon={Archive} look="icon" isDangerous submit={submit}>
      <p>{children} This cannot be undone.</p>
    </FormButton>
  );
}

export function DeleteButton({ path, noun, goTo, children }: Props & { goTo?: string }) {
  const [, navigate] = useLocation();
  const submit = () => remove(path).then(() => goTo && navigate(goTo));
  return (
    <FormButton label={`Delete ${noun}`} action="Delete" icon={Trash2} look="icon" isDangerous submit={submit}>
      <p>{children} This cannot be undone.</p>
    </FormButton>
  );
}

/** A list's parameter for what is archived, and the box that sets it. */
export function useArchivedFilter() {
  const [isOn, setOn] = useState(false);
  const box = <Check label="Show archived" checked={isOn} onChange={(event) => setOn(event.target.checked)} />;
  return [{ include_archived: isOn }, box] as const;
}
