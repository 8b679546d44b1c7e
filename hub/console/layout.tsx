import { getCookie } from "hono/cookie";
import type { FC, PropsWithChildren } from "hono/jsx";
import { formatCount } from "../../src/platform/text/format.js";
import { Assets } from "../../src/platform/web/assets.js";
import { Card, Document } from "../../src/platform/web/parts.js";
import { Outcome } from "./outcome.js";
import { link, type Page, type Visit } from "./visit.js";

export const assets = new Assets(link("/assets"), [
  "console.css",
  "console.js",
  "icon.svg",
  "explore.js",
  "pipeline.js",
  "query.js",
]);

type FrameProps = PropsWithChildren<{ c: Page; title: string; section?: string; narrow?: boolean }>;

export const Bare: FC<FrameProps> = ({ c, title, children }) => (
  <Document
    title={title}
    style={assets.url("console.css")}
    script={assets.url("console.js")}
    icon={assets.url("icon.svg")}
    theme={getCookie(c, "hubward_theme")}
  >
    {children}
  </Document>
);

/** A form that changes something. */
export const Form: FC<PropsWithChildren<{ c: Page; action: string; class?: string; id?: string }>> = ({
  c,
  children,
  ...attributes
}) => (
  <form method="post" {...attributes}>
    <input type="hidden" name="csrf" value={c.var.csrf} />
    {children}
  </form>
);

export const Hidden: FC<{ fields: Record<string, string | undefined> }> = ({ fields }) => (
  <>
    {Object.entries(fields).map(
      ([name, value]) => value !== undefined && <input type="hidden" name={name} value={value} />,
    )}
  </>
);

export interface Choice {
  label: string;
  href: string;
  current: boolean;
}

export const Choices: FC<{ label: string; class: "tabs" | "segments"; of: Choice[] }> = (props) => (
  <nav class={props.class} aria-label={props.label}>
    {props.of.map(({ label, href, current }) => (
      <a href={href} aria-current={current ? "page" : undefined}>
        {label}
      </a>
    ))}
  </nav>
);

/** A token that is limited to some databases cannot have what spans them. */
const spansDatabases = ({ caller }: Visit): boolean => !caller.scope?.databases;

const navigation: [label: string, path: string, isShown?: (visit: Visit) => boolean][] = [
  ["Fleet", "", spansDatabases],
  ["Coverage", "/coverage"],
  ["Explore", "/explore"],
  ["Query", "/query"],
  ["Pipelines", "/pipelines", spansDatabases],
  ["Operations", "/operations"],
  ["Access", "/tokens", ({ client }) => client.may("GET", "/api/v1/tokens")],
];

export const Layout: FC<FrameProps> = ({ c, title, section, narrow, children }) => {
  const { caller, hub } = c.var;
  const sections = navigation
    .filter(([, , isShown]) => isShown?.(c.var) ?? true)
    .map(([label, path]) => ({ label, href: link(path), current: label === section }));
  return (
    <Bare c={c} title={title}>
      <a class="skip" href="#main">
        Skip to content
      </a>
      <header class="bar">
        <a class="brand" href={link()}>
          <img src={assets.url("icon.svg")} width={26} height={26} alt="" />
          Hubward <span>{hub}</span>
        </a>
        <Choices label="Sections" class="tabs" of={sections} />
        <Form c={c} action={link("/sign-out")} class="account push">
          <span class="muted">
            {caller.name}
            {caller.name !== caller.level && ` · ${caller.level}`}
            {caller.scope && ", limited"}
          </span>
          <button type="button" id="theme" class="quiet" aria-label="Switch between light and dark" />
          <button type="submit" class="quiet">
            Sign out
          </button>
        </Form>
      </header>
      <main id="main" tabindex={-1} class={narrow ? "narrow" : undefined}>
        <Outcome c={c} />
        {children}
      </main>
    </Bare>
  );
};

/** Searches as you type. `keep` holds the page's other choices. */
export const Search: FC<{ label: string; value: string; keep: Record<string, string | undefined> }> = (props) => (
  <form class="search" method="get" data-search>
    <Hidden fields={props.keep} />
    <input
      type="search"
      name="q"
      value={props.value}
      placeholder={props.label}
      aria-label={props.label}
      maxlength={200}
    />
    <kbd>/</kbd>
  </form>
);

interface PagerProps {
  offset: number;
  size: number;
  total: number;
  linkTo(offset: number | undefined): string;
}

export const Pager: FC<PagerProps> = ({ offset, size, total, linkTo }) =>
  total <= size && offset === 0 ? null : (
    <footer class="row">
      {formatCount(Math.min(total, offset + 1))}–{formatCount(Math.min(total, offset + size))} of {formatCount(total)}
      <span class="push" />
      {offset > 0 && <a href={linkTo(Math.max(0, Math.min(offset, total) - size) || undefined)}>← Previous</a>}
      {offset + size < total && <a href={linkTo(offset + size)}>Next →</a>}
    </footer>
  );

/** For a list that is read backwards from its newest, and has no total. */
export const Older: FC<{ newest?: string | false; older?: string | false }> = ({ newest, older }) =>
  !newest && !older ? null : (
    <footer class="row">
      {newest && <a href={newest}>← Newest</a>}
      <span class="push" />
      {older && <a href={older}>Older →</a>}
    </footer>
  );

type ShownOnceProps = { lead: string; text: string; what: string; onward: Omit<Choice, "current"> };

/** A secret to copy. Reloading leads `onward`, and does not make another. */
export const ShownOnce: FC<PropsWithChildren<ShownOnceProps>> = ({ lead, text, what, onward, children }) => (
  <Card>
    <div class="pad stack" data-shown-once={onward.href}>
      <p>{lead}</p>
      <pre id="secret" class="command">
        {text}
      </pre>
      <div class="row">
        <button type="button" class="primary" data-copy="secret" aria-live="polite" autofocus>
          Copy the {what}
        </button>
        <a class="button" href={onward.href}>
          {onward.label}
        </a>
      </div>
    </div>
    <footer>{children}</footer>
  </Card>
);
