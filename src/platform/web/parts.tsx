// What the hub's console and a spoke's page are both built from. JSX escapes every value that it is given.
import { raw } from "hono/html";
import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { formatDuration, formatTime } from "../text/format.js";

export type Tone = "good" | "warn" | "bad" | "info" | "off";

interface DocumentProps {
  title: string;
  style: string;
  script: string;
  icon: string;
  theme?: string;
}

export const Document: FC<PropsWithChildren<DocumentProps>> = ({ title, style, script, icon, theme, children }) => (
  <>
    {raw("<!doctype html>")}
    <html lang="en" data-theme={theme}>
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>{`${title} · Hubward`}</title>
        <link rel="icon" href={icon} />
        <link rel="stylesheet" href={style} />
        <script type="module" src={script} />
      </head>
      <body>{children}</body>
    </html>
  </>
);

export const Badge: FC<PropsWithChildren<{ tone: Tone }>> = ({ tone, children }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** A message of ours, in which commands stand between backticks. */
export const Prose: FC<{ text: string }> = ({ text }) => (
  <>{text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? <code>{part}</code> : part))}</>
);

interface NoticeProps {
  tone: Tone;
  message: string;
  remedy?: string;
  /** It answers something that the visitor has just done, so a screen reader says it at once. */
  urgent?: boolean;
}

export const Notice: FC<PropsWithChildren<NoticeProps>> = ({ tone, message, remedy, urgent, children }) => (
  <div class={`notice ${tone}`} role={urgent ? "alert" : undefined}>
    <div>
      <strong>{message}</strong>
      {remedy && (
        <p>
          <Prose text={remedy} />
        </p>
      )}
    </div>
    {children}
  </div>
);

export const Empty: FC<PropsWithChildren<{ title: string; hint: string }>> = ({ title, hint, children }) => (
  <div class="empty">
    <h2>{title}</h2>
    <p>
      <Prose text={hint} />
    </p>
    {children}
  </div>
);

export const Card: FC<PropsWithChildren<{ title?: Child; aside?: Child }>> = ({ title, aside, children }) => (
  <section class="card">
    {title && (
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
    )}
    {children}
  </section>
);

/** One figure of a `<dl class="stats">`. */
export const Stat: FC<PropsWithChildren<{ label: string; note?: Child }>> = ({ label, note, children }) => (
  <div>
    <dt>{label}</dt>
    <dd>
      {children}
      {note && <small>{note}</small>}
    </dd>
  </div>
);

/** A heading that starts with `#` is over numbers. */
export const Table: FC<PropsWithChildren<{ head: string[]; class?: string }>> = ({ head, children, class: name }) => (
  <div class="scroll">
    <table class={name}>
      <thead>
        <tr>
          {head.map((text) => (
            <th scope="col" class={text.startsWith("#") ? "number" : undefined}>
              {text.replace(/^#/, "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  </div>
);

const cellClass = (heading: string): string | undefined => ({ "#": "number", "~": "wrap" })[heading.charAt(0)];

/** A table whose rows become blocks on a phone, so that nothing is off screen. `~` heads text that may be long. */
export const List: FC<{ head: string[]; rows: Child[][] }> = ({ head, rows }) => (
  <Table class="list" head={head.map((text) => text.replace(/^~/, ""))}>
    {rows.map((cells) => (
      <tr>
        {head.map((text, at) => (
          <td class={cellClass(text)} data-label={text.replace(/^[#~]/, "") || undefined}>
            {cells[at]}
          </td>
        ))}
      </tr>
    ))}
  </Table>
);

export const Ago: FC<{ time: string | undefined; now: number }> = ({ time, now }) => {
  if (time === undefined) return <span class="muted">never</span>;
  const age = now - Date.parse(time);
  return (
    <time datetime={time} title={`${formatTime(time, "second")} UTC`}>
      {age < 5000 ? "just now" : `${formatDuration(age)} ago`}
    </time>
  );
};

export const Usage: FC<{ used: number; limit: number; label: string }> = ({ used, limit, label }) => {
  const percent = limit > 0 ? Math.max(0, Math.min(100, Math.round((used / limit) * 100))) : 100;
  return (
    <span class="usage" title={label}>
      <progress class={percent >= 90 ? "warn" : undefined} max={100} value={percent} aria-label={label} />
      {percent}%
    </span>
  );
};

/** Shown by the script that keeps the element `#live` up to date. */
export const LiveMark: FC = () => <span id="live-mark" role="status" />;
