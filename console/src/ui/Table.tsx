import type { ReactNode } from "react";
import { Link } from "wouter";
import type { List } from "../api/queries";
import { Button } from "./Button";
import { Loaded, Problem } from "./States";

export interface Column<T> {
  name: string;
  cell: (item: T) => ReactNode;
  isNumber?: boolean;
  /** Left out on a narrow screen. */
  isMinor?: boolean;
}

interface Props<T> {
  columns: Column<T>[];
  /** Where a row leads. Its first cell is the link. */
  href?: (item: T) => string;
}

export function Table<T>({ items, columns, href }: Props<T> & { items: T[] }) {
  const look = ({ isNumber, isMinor }: Column<T>) => `${isNumber ? "number" : ""} ${isMinor ? "minor" : ""}`;
  return (
    <div className="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} className={look(column)}>
                {column.name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.map((item, index) => (
            <tr key={(item as { id?: string }).id ?? index}>
              {columns.map((column, place) => (
                <td key={column.name} className={look(column)}>
                  {href && place === 0 ? (
                    <Link href={href(item)} className="row-link">
                      {column.cell(item)}
                    </Link>
                  ) : (
                    column.cell(item)
                  )}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function ListTable<T>({ list, empty, ...table }: Props<T> & { list: List<T>; empty: ReactNode }) {
  return (
    <Loaded query={list}>
      {(items) => (
        <>
          <Problem error={list.error} />
          {items.length > 0 && <Table items={items} {...table} />}
          {!items.length && !list.error && <div className="card">{empty}</div>}
          <More list={list} />
        </>
      )}
    </Loaded>
  );
}

export function More<T>({ list }: { list: List<T> }) {
  if (!list.hasNextPage) return null;
  return (
    <div className="more">
      <Button disabled={list.isFetchingNextPage} onClick={() => list.fetchNextPage()}>
        Show more
      </Button>
    </div>
  );
}

interface NamedProps {
  name: string;
  detail?: ReactNode;
  badge?: ReactNode;
  /** Each of the two may take a few lines before it is cut. */
  wraps?: boolean;
}

/** A name with a line about it. */
export function Named({ name, detail, badge, wraps }: NamedProps) {
  return (
    <span className={wraps ? "named wraps" : "named"}>
      <span className="row">
        <strong title={name}>{name}</strong> {badge}
      </span>
      {detail && <small title={typeof detail === "string" ? detail : undefined}>{detail}</small>}
    </span>
  );
}
