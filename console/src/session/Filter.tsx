interface Props {
  label: string;
  /** What "" means. */
  any: string;
  /** Values with their texts. */
  options: (readonly [string, string])[];
  value: string;
  onChange: (value: string) => void;
}

export function Filter({ label, any, options, value, onChange }: Props) {
  // A link may name something that is no longer on offer.
  const other = value && !options.some(([known]) => known === value) ? [[value, value] as const] : [];
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
      {[["", any] as const, ...options, ...other].map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}
