// Inside a `Form`, a field with a `name` shows and edits the value of that name, and shows the error about it.

import { type ChangeEvent, type ComponentProps, type ReactNode, use, useId, useRef, useState } from "react";
import { plural } from "../format";
import { FormContext } from "./Form";
import type { Control } from "./faults";

export interface Labelled {
  label: string;
  hint?: ReactNode;
  name?: string;
  /** Its path in the request's body, if that is not its name. */
  path?: string;
  /** What to say in place of an error of the API that holds the key. */
  words?: Record<string, string>;
  /** What is known to be wrong before the form is sent. */
  warning?: string | false;
}

/** The attributes that tie a control to its form, and the notes that go under it. */
function useField({ hint, name, path, words = {}, warning }: Labelled) {
  const id = useId();
  const form = use(FormContext);
  const said = name && form?.fault?.field === name ? form.fault.message : undefined;
  const fault = said ? (Object.entries(words).find(([part]) => said.includes(part))?.[1] ?? said) : warning;
  const described = [fault && `${id}-fault`, hint && `${id}-hint`].filter(Boolean).join(" ") || undefined;
  const notes = (
    <>
      {fault && (
        <small id={`${id}-fault`} className="fault" role={said && "alert"}>
          {fault}
        </small>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </>
  );
  const own = { id, name, "data-path": path ?? name, "aria-describedby": described };
  return { form, own, notes, isInvalid: Boolean(fault) };
}

function Field<Rest>({ of, children }: { of: Labelled & Rest; children: (props: Rest) => ReactNode }) {
  const { label, name, hint, path, words, warning, ...rest } = of;
  const { form, own, notes, isInvalid } = useField({ label, name, hint, path, words, warning });
  const bound = form &&
    name && {
      value: form.values[name] ?? "",
      onChange: (event: ChangeEvent<Control>) => form.edit({ [name]: event.target.value }),
    };
  return (
    <div className="field">
      <label htmlFor={own.id}>{label}</label>
      {children({ ...own, "aria-invalid": isInvalid || undefined, ...bound, ...rest } as Rest)}
      {notes}
    </div>
  );
}

/** Several controls under one label. */
export function Group({ children, ...labelled }: Labelled & { children: ReactNode }) {
  const { own, notes } = useField(labelled);
  return (
    <fieldset className="field" tabIndex={-1} {...own}>
      <legend>{labelled.label}</legend>
      {children}
      {notes}
    </fieldset>
  );
}

/** Fields that are seldom needed. They begin in view if one of those in `names` holds something. */
export function MoreFields({ names = [], children }: { names?: string[]; children: ReactNode }) {
  const form = use(FormContext);
  const [isOpen] = useState(names.some((name) => String(form?.values[name] ?? "")));
  return (
    <details className="more-fields" open={isOpen}>
      <summary>More settings</summary>
      <div className="stack">{children}</div>
    </details>
  );
}

export function Input(props: Labelled & ComponentProps<"input">) {
  return <Field<ComponentProps<"input">> of={props}>{(all) => <input spellCheck={false} {...all} />}</Field>;
}

export function TextArea(props: Labelled & ComponentProps<"textarea">) {
  return (
    <Field<ComponentProps<"textarea">> of={props}>{(all) => <textarea rows={3} spellCheck={false} {...all} />}</Field>
  );
}

/** `options` are texts by their values. */
export function Select({
  options,
  ...props
}: Labelled & ComponentProps<"select"> & { options?: Record<string, string> }) {
  const children =
    props.children ??
    Object.entries(options ?? {}).map(([value, text]) => (
      <option key={value} value={value}>
        {text}
      </option>
    ));
  return <Field<ComponentProps<"select">> of={props}>{(all) => <select {...all}>{children}</select>}</Field>;
}

/** Its value is kept exactly as it was pasted, and never reaches the browser's storage. */
export function Secret({ name, ...rest }: Labelled & ComponentProps<"textarea"> & { name: string }) {
  const form = use(FormContext);
  const pasted = useRef("");
  // A text area turns every line break into LF.
  const exact = (text: string) => text.replace(pasted.current.replace(/\r\n?/g, "\n"), () => pasted.current);
  const secret = String(form?.values[name] ?? "");
  const size = secret.trim().split("\n").length;
  const remarks = [
    size > 1 && `It has ${plural(size, "line")}.`,
    secret !== secret.trim() && "It begins or ends with a space or a line break, which is kept.",
  ];
  return (
    <TextArea
      name={name}
      rows={1}
      className="secret"
      autoCapitalize="off"
      hint={remarks.filter(Boolean).join(" ")}
      onPaste={(event) => {
        pasted.current = event.clipboardData.getData("text");
      }}
      onChange={(event) => form?.edit({ [name]: exact(event.target.value) }, true)}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || event.shiftKey) return;
        event.preventDefault();
        if (!event.repeat) event.currentTarget.form?.requestSubmit();
      }}
      {...rest}
    />
  );
}

/** Its value is a list of files, which no storage can hold. */
export function Files({ name, ...rest }: Labelled & ComponentProps<"input"> & { name: string }) {
  const form = use(FormContext);
  const choose = (event: ChangeEvent<HTMLInputElement>) =>
    form?.edit({ [name]: [...(event.target.files ?? [])] }, true);
  return <Input type="file" name={name} value={undefined} onChange={choose} {...rest} />;
}

/** With a `value`, it is one of several that share a name, whose value is the list of those that are checked. */
export function Check({ label, name, ...rest }: { label: string } & ComponentProps<"input">) {
  const form = use(FormContext);
  const held = name && form?.values[name];
  const list = Array.isArray(held) ? held : undefined;
  const others = list?.filter((it) => it !== rest.value);
  const bound = form &&
    name && {
      checked: list ? list.includes(rest.value) : Boolean(held),
      onChange: ({ target: { checked } }: ChangeEvent<HTMLInputElement>) =>
        form.edit({ [name]: others ? (checked ? [...others, rest.value] : others) : checked }),
    };
  return (
    <label className="check">
      <input type="checkbox" name={name} {...bound} {...rest} /> {label}
    </label>
  );
}
