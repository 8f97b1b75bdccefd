import { type ComponentProps, type ReactNode, useId } from "react";

interface Labelled {
  label: string;
  hint?: ReactNode;
}

type Control = (ids: { id: string; "aria-describedby"?: string }) => ReactNode;

function Field({ label, hint, children }: Labelled & { children: Control }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Input({ label, hint, ...rest }: Labelled & ComponentProps<"input">) {
  return <Field {...{ label, hint }}>{(ids) => <input spellCheck={false} {...ids} {...rest} />}</Field>;
}

export function TextArea({ label, hint, ...rest }: Labelled & ComponentProps<"textarea">) {
  return <Field {...{ label, hint }}>{(ids) => <textarea rows={3} spellCheck={false} {...ids} {...rest} />}</Field>;
}

export function Select({ label, hint, ...rest }: Labelled & ComponentProps<"select">) {
  return <Field {...{ label, hint }}>{(ids) => <select {...ids} {...rest} />}</Field>;
}

export function Check({ label, ...rest }: { label: string } & ComponentProps<"input">) {
  return (
    <label className="check">
      <input type="checkbox" {...rest} /> {label}
    </label>
  );
}
