import { Link } from "wouter";
import { useAll } from "../api/queries";
import { Loaded } from "./States";

interface Props<T> {
  /** Of the list, in the API and in the console. */
  path: string;
  depends: (item: T) => boolean;
  /** What becomes of them. */
  children: string;
}

/** Names the objects of a list that depend on what is about to go. */
export function Dependents<T extends { id: string; name: string }>({ path, depends, children }: Props<T>) {
  return (
    <Loaded query={useAll<T>(path)}>
      {(all) =>
        all.some(depends) && (
          <div className="note warn wrap">
            <p>{children}</p>
            {all.filter(depends).map(({ id, name }) => (
              <Link key={id} href={`${path}/${id}`}>
                {name}
              </Link>
            ))}
          </div>
        )
      }
    </Loaded>
  );
}
