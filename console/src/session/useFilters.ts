import { useSearchParams } from "wouter";

/** A page's filters are in its address, so that a link, a reload and going back keep them. Unset, each is "". */
export function useFilters<Name extends string>(...names: Name[]) {
  const [search, setSearch] = useSearchParams();
  const filters = Object.fromEntries(names.map((name) => [name, search.get(name) ?? ""])) as Record<Name, string>;
  const set = (changed: Partial<typeof filters>) => {
    const given = Object.entries<string>({ ...filters, ...changed }).filter(([, value]) => value);
    setSearch(given, { replace: true });
  };
  return [filters, set] as const;
}
