import { CircleAlert, Compass, LoaderCircle, type LucideIcon, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { isMissing } from "../api/client";
import { Button } from "./Button";

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <div className="stack">{children}</div>}
    </div>
  );
}

export function NoSuchPage() {
  return (
    <Empty icon={Compass} title="There is no such page">
      <Link href="/sessions">Go to the sessions</Link>
    </Empty>
  );
}

export function Problem({ error }: { error: Error | null | undefined }) {
  if (!error) return null;
  return (
    <p className="note bad" role="alert">
      <CircleAlert /> <span>{error.message}</span>
    </p>
  );
}

export function Spinner() {
  return <LoaderCircle className="spin" />;
}

export function Waiting({ children = "Loading…" }: { children?: ReactNode }) {
  return (
    <p className="waiting" aria-busy>
      <Spinner /> {children}
    </p>
  );
}

interface Query<T> {
  data: T | undefined;
  error: Error | null;
  refetch: () => unknown;
}

/** What a query gave, or why there is nothing to show. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ReactNode }) {
  const { data, error } = query;
  if (data !== undefined && !isMissing(error)) return children(data);
  if (!error) return <Waiting />;
  return (
    <Empty icon={TriangleAlert} title={isMissing(error) ? "Not found" : "This could not be loaded"}>
      <p role="alert">{error.message}</p>
      {!isMissing(error) && <Button onClick={() => query.refetch()}>Try again</Button>}
    </Empty>
  );
}
