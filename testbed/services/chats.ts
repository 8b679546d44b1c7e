// Stand-ins for the chat services' incoming webhooks, with the rules that their makers document.
import { text } from "node:stream/consumers";
import { z } from "zod";
import type { Chat } from "../../src/platform/calls/destination.js";
import type { Site } from "../harness/site.js";

type Reply = [status: number, body: string, headers?: Record<string, string>];

interface Rules {
  path: string;
  /** What a reader sees. It throws on a body that the service would refuse, or in which it would act on markup. */
  shown(body: string): string;
  taken: Reply;
  refused: Reply;
  throttled: Reply;
}

const escaped = z.string().refine((text) => !/[<>]|&(?!amp;|lt;|gt;)/.test(text));
const slackMessage = z.strictObject({
  ...{ text: escaped.min(1).max(40_000), mrkdwn: z.literal(false) },
  ...{ unfurl_links: z.literal(false), unfurl_media: z.literal(false) },
  blocks: z
    .array(
      z.strictObject({
        type: z.literal("section"),
        text: z.strictObject({
          type: z.literal("plain_text"),
          text: escaped.min(1).max(3000),
          emoji: z.literal(false),
        }),
      }),
    )
    .max(50),
});

const textRun = z.object({
  type: z.literal("TextRun"),
  text: z.string().refine((text) => !/\{\{(DATE|TIME)\(/.test(text)),
});
const card = z.object({
  ...{ type: z.literal("AdaptiveCard"), version: z.enum(["1.2", "1.3", "1.4"]) },
  body: z.array(z.object({ type: z.literal("RichTextBlock"), inlines: z.tuple([textRun]) })).min(1),
});
const teamsMessage = z.object({
  type: z.literal("message"),
  attachments: z.tuple([
    z.object({ contentType: z.literal("application/vnd.microsoft.card.adaptive"), content: card }),
  ]),
});

/** One block of code. The server rewrites Slack's links and mentions even there. */
const mattermostPost = z.strictObject({
  text: z
    .string()
    .max(4000)
    .regex(/^```\n((?!```)[\s\S])+\n```$/)
    .refine((text) => !/<[^<|]+\|[^>]+>|<[!@]/.test(text)),
});

const rules: Record<Chat, Rules> = {
  slack: {
    path: "/services/T0AB/B0CD/efGH12",
    shown: (body) =>
      slackMessage
        .parse(JSON.parse(body))
        .blocks.map(({ text }) => text.text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&"))
        .join("\n"),
    taken: [200, "ok"],
    refused: [400, "no_text"],
    throttled: [429, "rate_limited", { "retry-after": "1" }],
  },
  teams: {
    path: "/webhookb2/a@b/IncomingWebhook/c/d",
    shown: (body) =>
      teamsMessage
        .parse(JSON.parse(z.string().max(14_000).parse(body)))
        .attachments[0].content.body.map(({ inlines }) => inlines[0].text)
        .join("\n"),
    taken: [200, "1"],
    refused: [400, "Summary or Text is required."],
    throttled: [200, "Microsoft Teams endpoint returned HTTP error 429 with ContextId 0"],
  },
  mattermost: {
    path: "/hooks/abcdefghij0123456789klmnop",
    shown: (body) => mattermostPost.parse(JSON.parse(body)).text.slice(4, -4),
    taken: [200, "ok"],
    refused: [400, '{"id":"web.incoming_webhook.text.app_error","message":"No text specified.","status_code":400}'],
    throttled: [429, "limit exceeded"],
  },
};

export interface FakeChat {
  origin: string;
  url: string;
  messages: string[];
  bodies: string[];
  /** Replies that the next requests get, whatever they hold. */
  script: Reply[];
  throttled: Reply;
}

export async function startChat(site: Site, name: Chat): Promise<FakeChat> {
  const { path, shown, taken, refused, throttled } = rules[name];
  const seen: Pick<FakeChat, "messages" | "bodies" | "script"> = { messages: [], bodies: [], script: [] };
  const take = (body: string): Reply => {
    try {
      seen.messages.push(shown(body));
      seen.bodies.push(body);
      return taken;
    } catch {
      return refused;
    }
  };
  const { origin } = new URL(
    await site.http(async (request, response) => {
      const body = await text(request);
      const isJson = request.headers["content-type"] === "application/json";
      const [status, reply, headers] = seen.script.shift() ?? (isJson ? take(body) : refused);
      response.writeHead(status, headers).end(reply);
    }),
  );
  return { ...seen, origin, url: origin + path, throttled };
}
