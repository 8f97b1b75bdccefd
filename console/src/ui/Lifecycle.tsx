import { Archive, Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import { post, remove } from "../api/client";
import { FormButton } from "./Dialog";
import { Check } from "./Fields";

/** The props of a form that makes an object at `path`, and then opens its page. */
export function useCreate<T>(path: string, initial: T, bodyOf: (values: T) => object, page = path) {
  const [, navigate] = useLocation();
  const submit = async (values: T) => navigate(`${page}/${(await post<{ id: string }>(path, bodyOf(values))).id}`);
  return { draft: path, initial, submit };
}

export function NewLink({ href, children }: { href: string; children: string }) {
  return (
    <Link href={href} className="button primary">
      <Plus /> {children}
    </Link>
  );
}

interface Props {
  path: string;
  noun: string;
  /** Of the one that is meant. */
  name?: string;
  /** What depends on it. */
  warning?: ReactNode;
  mayBeUndone?: boolean;
  /** What follows from it. */
  children: string;
}

export function ArchiveButton(props: Props) {
  return <Final verb="Archive" submit={() => post(`${props.path}/archive`)} {...props} />;
}

export function DeleteButton({ goTo, ...props }: Props & { goTo?: string }) {
  const [, navigate] = useLocation();
  return <Final verb="Delete" submit={() => remove(props.path).then(() => goTo && navigate(goTo))} {...props} />;
}

function Final(props: Props & { verb: "Archive" | "Delete"; submit: () => Promise<unknown> }) {
  const { verb, noun, name, warning, mayBeUndone, submit, children } = props;
  const [label, icon] = [`${verb} ${noun}`, verb === "Archive" ? Archive : Trash2];
  return (
    <FormButton {...{ label, icon, submit }} title={name && `${label} “${name}”`} action={verb} look="icon" isDangerous>
      <p>
        {children} {!mayBeUndone && "This cannot be undone."}
      </p>
      {warning}
    </FormButton>
  );
}

/** A list's parameter for what is archived, and the box that sets it. */
export function useArchivedFilter() {
  const [isOn, setOn] = useState(false);
  const box = <Check label="Show archived" checked={isOn} onChange={(event) => setOn(event.target.checked)} />;
  return [{ include_archived: isOn }, box] as const;
}
