// What the Query page and Explore show of a query's outcome.
import type { Child, FC, PropsWithChildren } from "hono/jsx";
import type { Fault } from "../../../protocol/fault.js";
import { formatCount } from "../../../src/platform/text/format.js";
import { Card, Empty, Notice } from "../../../src/platform/web/parts.js";
import type { Page } from "../visit.js";
import { type Answer, cellText } from "./answer.js";

const shownRows = 500;

/** The page's script fills it anew for each run, and asks for nothing but this. */
export const Result: FC<PropsWithChildren> = ({ children }) => (
  <div id="result" class="stack" tabindex={-1}>
    {children}
  </div>
);

export const wantsOnlyResult = (c: Page): boolean => c.req.header("hubward-part") === "result";

export const Verdict: FC<Pick<Answer, "completeness">> = ({ completeness: { complete, notices } }) =>
  notices.length > 0 ? <Notice tone={complete ? "good" : "warn"} message={notices.join("\n")} /> : null;

export const RowCount: FC<{ rows: number; isCut?: boolean; ms: number }> = ({ rows, isCut, ms }) => (
  <span id="row-count">
    {`${isCut ? "Over " : ""}${formatCount(rows)} ${rows === 1 ? "row" : "rows"} `}
    <span class="muted">in {formatCount(Math.ceil(ms))} ms</span>
  </span>
);

export const Rows: FC<{ answer: Answer; ms: number; aside: Child }> = ({ answer, ms, aside }) => {
  const { columns, rows, isCut } = answer;
  const shown = rows.slice(0, shownRows);
  const classes = columns.map((_, at) => (shown.some((row) => /^[-\d]/.test(row[at] ?? "")) ? "number" : undefined));
  return (
    <>
      <Verdict completeness={answer.completeness} />
      <Card title={<RowCount rows={rows.length} isCut={isCut} ms={ms} />} aside={aside}>
        <div class="scroll results" tabindex={0}>
          <table>
            <thead>
              <tr>
                {columns.map((name, at) => (
                  <th scope="col" class={classes[at]}>
                    {name}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((row) => (
                <tr>
                  {row.map((cell, at) => (
                    <td class={classes[at]}>{cell === "null" ? <i class="muted">null</i> : cellText(cell)}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
        {rows.length === 0 && !isCut && <Empty title="No rows" hint="The query ran, and nothing matched." />}
        {(isCut || shown.length < rows.length) && (
          <footer>The first {formatCount(shown.length)} are shown. A download has them all.</footer>
        )}
      </Card>
    </>
  );
};

/** With `sql`, it says where in that text the mistake is, if the engine knows. */
export const Failure: FC<{ fault: Fault; sql?: string }> = ({ fault: { message, remedy, details }, sql }) => {
  const at = Number(details.position) - 1;
  const lines = sql !== undefined && at >= 0 ? sql.slice(0, at).split("\n") : undefined;
  const place = lines ? `Line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ` : "";
  return (
    <div class="failure" data-at={lines && at} data-message={message}>
      <Notice tone="bad" message={place + message} remedy={remedy} urgent />
    </div>
  );
};
