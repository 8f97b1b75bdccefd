import type { ComponentProps, KeyboardEvent } from "react";

interface Props extends ComponentProps<"textarea"> {
  label: string;
  onEdit: (text: string) => void;
  onEnter: () => void;
}

/** Enter sends it, Shift and Enter begin a line, and Escape leaves it. */
export function TextBox({ label, onEdit, onEnter, ...rest }: Props) {
  const onKeyDown = (event: KeyboardEvent<HTMLTextAreaElement>) => {
    if (event.key === "Escape") event.currentTarget.closest<HTMLElement>("[tabindex]")?.focus();
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    if (!event.repeat) onEnter();
  };
  return (
    <textarea
      rows={1}
      aria-label={label}
      placeholder={label}
      onChange={(event) => onEdit(event.target.value)}
      onKeyDown={onKeyDown}
      {...rest}
    />
  );
}
