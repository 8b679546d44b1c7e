import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { grantedLevels } from "../../../src/platform/auth/caller.js";
import type { TokenInfo } from "../../../src/platform/auth/tokens.js";
import { formatTime } from "../../../src/platform/text/format.js";
import { Badge, Card, List, Notice } from "../../../src/platform/web/parts.js";
import { ActionButton, addAction, type Fields } from "../action.js";
import { Choices, Form, Layout, ShownOnce } from "../layout.js";
import { type ConsoleApp, link, type Page } from "../visit.js";
import { parseLabels } from "./enrol.js";

const tokensRoute = "/api/v1/tokens";

export const AccessFrame: FC<PropsWithChildren<{ c: Page; title: string }>> = ({ c, title, children }) => (
  <Layout c={c} title={title} section="Access">
    <div class="row">
      <h1>Access</h1>
      <Choices
        label="Access"
        class="segments"
        of={Object.entries({ Tokens: link("/tokens"), "Audit log": link("/audit") }).map(([label, href]) => {
          return { label, href, current: label === title };
        })}
      />
    </div>
    {children}
  </Layout>
);

const listTokens = async (c: Page): Promise<TokenInfo[]> =>
  (await c.var.client.get<{ tokens: TokenInfo[] }>(tokensRoute)).tokens;

function scopeText({ databases, spokes, labels }: TokenInfo): string {
  const pairs = labels && Object.entries(labels).map((pair) => pair.join("="));
  const limits = Object.entries({ databases, spokes, "spokes labelled": pairs });
  return limits.flatMap(([kind, names]) => (names ? `${kind} ${names.join(", ")}` : [])).join("; ") || "everything";
}

const isExpired = ({ expires_at }: TokenInfo, now: number): boolean => !!expires_at && Date.parse(expires_at) <= now;

async function tokensPage(c: Page, typed: Fields = {}, fault?: Fault): Promise<Response> {
  const field = (name: string, label: string, hint: string): Child => (
    <label>
      {label} <small>{hint}</small>
      <input name={name} value={typed[name]} autocapitalize="off" spellcheck={false} required={name === "name"} />
    </label>
  );
  const rows = (await listTokens(c)).map((token) => [
    token.name,
    token.level,
    scopeText(token),
    formatTime(token.created_at),
    isExpired(token, c.var.now) ? <Badge tone="off">Expired</Badge> : token.expires_at && formatTime(token.expires_at),
    <ActionButton to={link("/tokens/revoke")} fields={{ name: token.name }} danger>
      Revoke…
    </ActionButton>,
  ]);
  return c.html(
    <AccessFrame c={c} title="Tokens">
      {fault && <Notice tone="bad" message={fault.message} remedy={fault.remedy} urgent />}
      <Card title="Tokens">
        <List head={["~Name", "Level", "~Scope", "Made (UTC)", "Expires (UTC)", ""]} rows={rows} />
      </Card>
      <Card title="Make a token">
        <Form c={c} action={link("/tokens")} class="pad stack">
          <div class="halves">
            {field("name", "Name", "Who or what will use it.")}
            <label>
              Level <small>A courier's token only uploads drives.</small>
              <select name="level">
                {grantedLevels.map((level) => (
                  <option selected={level === typed.level}>{level}</option>
                ))}
              </select>
            </label>
            {field("expires_in", "Lasts", "Such as 90d. Empty is for ever.")}
            {field("databases", "Only these databases", "With commas between. For a read or write token.")}
            {field("spokes", "Only these spokes", "IDs, with commas between.")}
            {field("labels", "Only spokes with these labels", "Each as key=value, with commas between.")}
          </div>
          <div>
            <button type="submit" class="primary">
              Make the token
            </button>
          </div>
        </Form>
      </Card>
    </AccessFrame>,
    fault?.status,
  );
}

function requestOf({ name, level, expires_in, databases, spokes, labels }: Fields): object {
  // A field that names nothing, such as a lone comma, is refused by the route. It must not mean no limit.
  const listOf = (text = ""): string[] | undefined =>
    text.trim() ? text.split(",").flatMap((item) => item.trim() || []) : undefined;
  const pairs = listOf(labels);
  return {
    ...{ name: name?.trim(), level, expires_in: expires_in?.trim() || undefined },
    ...{ databases: listOf(databases), spokes: listOf(spokes), labels: pairs && parseLabels(pairs.join("\n")) },
  };
}

export function addTokenPages(app: ConsoleApp): void {
  app.get("/tokens", (c) => tokensPage(c));
  app.post("/tokens", async (c) => {
    const { client, form } = c.var;
    try {
      const made = await client.call<TokenInfo & { token: string }>("POST", tokensRoute, requestOf(form));
      return c.html(
        <Layout c={c} title="New token" section="Access" narrow>
          <h1>The token {made.name} is made</h1>
          <ShownOnce
            lead={`Its level is ${made.level}, and its scope is ${scopeText(made)}.`}
            text={made.token}
            what="token"
            onward={{ label: "Go to the tokens", href: link("/tokens") }}
          >
            It is shown only now. The hub keeps only its hash.
          </ShownOnce>
        </Layout>,
      );
    } catch (error) {
      return tokensPage(c, form, Fault.from(error));
    }
  });

  addAction(app, "/tokens/revoke", {
    needs: ["DELETE", `${tokensRoute}/:name`],
    section: "Access",
    back: () => link("/tokens"),
    async plan(c, { name }) {
      const token = (await listTokens(c)).find((one) => one.name === name);
      if (!token) throw new Fault("not_found", "unknown_token", `No token is named ${name}.`, "It may be revoked.");
      const isOwn = name === c.var.caller.name;
      return {
        title: `Revoke the token ${name}?`,
        warning: isOwn ? "You are signed in with it, and will be signed out." : "This cannot be undone.",
        effects: [
          `Its level is ${token.level}, and its scope is ${scopeText(token)}.`,
          "Every program that uses it is refused at once, and everyone who signed in with it is signed out.",
          "`hubward tokens add` on the hub can always make another.",
        ],
        button: "Revoke",
        basis: token.created_at,
      };
    },
    async run(c, { name = "" }) {
      await c.var.client.call("DELETE", `${tokensRoute}/${encodeURIComponent(name)}`);
      return `The token ${name} is revoked.`;
    },
  });
}
