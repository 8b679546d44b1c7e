// A notice as each chat service takes it. Text goes only where the service reads no markup.
import type { Chat } from "./destination.js";
import { fitted, type Notice } from "./notice.js";

const entities = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A section holds 3,000 characters. `text` is what a phone's notification shows. */
function slack(notice: Notice): object {
  const { title, lines } = fitted(notice, { line: 550, total: 2900, cost: (line) => entities(line).length + 1 });
  const parts = [title, lines.join("\n")].filter(Boolean).map(entities);
  const blocks = parts.map((text) => ({ type: "section", text: { type: "plain_text", text, emoji: false } }));
  return { text: parts.join("\n"), blocks, mrkdwn: false, unfurl_links: false, unfurl_media: false };
}

const paragraph = (text: string, style?: object): object => ({
  type: "RichTextBlock",
  spacing: "Small",
  inlines: [{ type: "TextRun", text, ...style }],
});

/** A message holds about 28 KB, which may be counted in UTF-16. A TextBlock would read Markdown, and a TextRun does not. */
function teams(notice: Notice): object {
  const cost = (line: string): number => Buffer.byteLength(JSON.stringify(paragraph(line)));
  const { title, lines } = fitted(notice, { line: 2000, total: 11_000, cost });
  const content = {
    ...{ $schema: "http://adaptivecards.io/schemas/adaptive-card.json", type: "AdaptiveCard", version: "1.2" },
    msteams: { width: "Full" },
    body: [paragraph(title, { weight: "Bolder" }), ...lines.map((line) => paragraph(line))],
  };
  const card = { contentType: "application/vnd.microsoft.card.adaptive", contentUrl: null, content };
  return { type: "message", attachments: [card] };
}

/** Only code is free of Markdown and mentions. A post of over 4,000 characters may be split, which would end the block. */
function mattermost(notice: Notice): object {
  const { title, lines } = fitted(notice, { line: 1000, total: 3300 });
  const code = [title, "", ...lines]
    .join("\n")
    // A block of code does not wrap by itself.
    .replace(/(.{60,100}) (?=.{20})/g, "$1\n")
    .replaceAll("```", "'''");
  // The server turns <a|b> into a link before it looks for code.
  const lastBar = code.lastIndexOf("|", code.lastIndexOf(">"));
  const text = code.replace(/</g, (mark, at: number) => (at < lastBar ? "‹" : mark));
  return { text: `\`\`\`\n${text}\n\`\`\`` };
}

interface ChatService {
  body(notice: Notice): object;
  /** How it refuses JSON that is not a message, which is how it is known at any URL. */
  refusal: RegExp;
}

export const chatServices: Record<Chat, ChatService> = {
  slack: { body: slack, refusal: /^(no_text|missing_text_or_fallback_or_attachments|invalid_payload)$/ },
  teams: { body: teams, refusal: /^Summary or Text is required/ },
  mattermost: { body: mattermost, refusal: /"web\.incoming_webhook\./ },
};
