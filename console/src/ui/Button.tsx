import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, useState } from "react";

interface Props extends ComponentProps<"button"> {
  icon?: LucideIcon;
  kind?: "primary" | "danger" | "quiet";
  /** Like `disabled`, but it keeps the keyboard's focus. */
  isBusy?: boolean;
  /** Each of several quick clicks counts. */
  repeats?: boolean;
}

/** A double click or a held key presses it once, and does not press what then takes its place. */
export function Button({ icon: Icon, kind, isBusy, repeats, onClick, children, ...rest }: Props) {
  return (
    <button
      type="button"
      className={`button ${kind ?? ""}`}
      aria-disabled={isBusy || undefined}
      onClick={(event) => (isBusy || (event.detail > 1 && !repeats) ? event.preventDefault() : onClick?.(event))}
      onKeyDown={(event) => event.key === "Enter" && event.repeat && event.preventDefault()}
      {...rest}
    >
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: Props & { icon: LucideIcon; label: string }) {
  return <Button className="button quiet icon" aria-label={label} title={label} {...rest} />;
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [isCopied, setCopied] = useState(false);
  // Browsers have no clipboard for a page that came over plain HTTP from another machine.
  if (!navigator.clipboard) return null;
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return <IconButton icon={isCopied ? Check : Copy} label={isCopied ? "Copied" : label} onClick={copy} />;
}

interface ChoiceProps<T> {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}

/** One of a few views. */
export function Segments<T extends string>({ label, options, value, onChange }: ChoiceProps<T>) {
  return (
    <fieldset className="segments" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}
