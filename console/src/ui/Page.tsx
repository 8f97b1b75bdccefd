import { type ReactNode, useEffect } from "react";
import { Link, useLocation } from "wouter";
import { PLACES } from "../shell/places";
import { CopyButton } from "./Button";

interface Props {
  title: string;
  /** Beside the title. */
  badge?: ReactNode;
  /** Under the title. */
  about?: ReactNode;
  actions?: ReactNode;
}

export function Page({ children, ...heading }: Props & { children: ReactNode }) {
  return (
    <div className="page">
      <Heading {...heading} />
      {children}
    </div>
  );
}

export function Heading({ title, badge, about, actions }: Props) {
  const [location] = useLocation();
  const parent = PLACES.find((place) => location.startsWith(`${place.href}/`));
  useEffect(() => {
    document.title = `${title} · reinsman`;
  }, [title]);
  return (
    <header className="heading">
      <div className="grow">
        <div className="row">
          {parent && (
            <Link href={parent.href} className="crumb">
              {parent.name}
            </Link>
          )}
          <h1 title={title}>{title}</h1>
          {badge}
        </div>
        {about && <div className="about">{about}</div>}
      </div>
      {actions && <div className="row">{actions}</div>}
    </header>
  );
}

export function Section({ title, aside, children }: { title: string; aside?: ReactNode; children: ReactNode }) {
  return (
    <section className="section">
      <header className="row wrap">
        <h2 className="grow">{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Tabs({ tabs }: { tabs: { href: string; name: string; isCurrent: boolean; count?: number }[] }) {
  return (
    <nav className="tabs" aria-label="Views">
      {tabs.map(({ href, name, isCurrent, count }) => (
        <Link key={name} href={href} aria-current={isCurrent && "page"}>
          {name} {count !== undefined && <small>{count}</small>}
        </Link>
      ))}
    </nav>
  );
}

export function Id({ id }: { id: string }) {
  return (
    <span className="id">
      <code>{id}</code> <CopyButton text={id} label="Copy the id" />
    </span>
  );
}

export function Figures({ figures }: { figures: Record<string, ReactNode> }) {
  return (
    <dl className="figures">
      {Object.entries(figures).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
