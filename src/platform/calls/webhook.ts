import { createHmac } from "node:crypto";
import type { System } from "../system/system.js";
import { type Call, Refused, Throttled } from "./call.js";
import { chatServices } from "./chats.js";
import { type Chat, chatAt, chats, type Destination, formatOf } from "./destination.js";

interface Reply {
  status: number;
  text: string;
  retryAfter?: string;
}

const longestReplyBytes = 500;

async function post(
  { clock, network }: System,
  { url, secret }: Destination,
  json: string,
  signal: AbortSignal,
): Promise<Reply> {
  const body = Buffer.from(json);
  const headers: Record<string, string> = { "content-type": "application/json", "content-length": String(body.length) };
  if (secret) {
    const timestamp = String(Math.floor(clock.now() / 1000));
    const signature = createHmac("sha256", secret).update(`${timestamp}.`).update(body).digest("hex");
    Object.assign(headers, { "x-hubward-timestamp": timestamp, "x-hubward-signature": `sha256=${signature}` });
  }
  const response = await network.request({ url: new URL(url), method: "POST", headers, body, signal });
  let text = "";
  for await (const chunk of response.body) {
    text = chunk.toString("utf8", 0, longestReplyBytes).trim();
    break;
  }
  return { status: response.status, text, retryAfter: response.headers["retry-after"] };
}

/** A Teams workflow has the same kind of URL as a Logic App that wants signed JSON, and answers 202 to anything. */
function mayWantJson({ url, format, secret }: Destination): boolean {
  return !format && Boolean(secret) && new URL(url).pathname.includes("/workflows/");
}

async function bodyFor(chat: Chat, destination: Destination, call: Call): Promise<string> {
  const message = JSON.stringify(chatServices[chat].body(await call.notice()));
  return mayWantJson(destination) ? `${call.json.slice(0, -1)},${message.slice(1)}` : message;
}

/** Throws unless the call was taken. */
function judge({ status: outer, text, retryAfter }: Reply, chat?: Chat): void {
  // A Teams connector answers 200, and gives the true status in words.
  const inner = chat === "teams" ? /endpoint returned HTTP error (\d{3})/.exec(text)?.[1] : undefined;
  const status = Number(inner ?? outer);
  if (status >= 200 && status <= 299) return;
  if (status === 429) throw new Throttled(Math.max(1, Number(retryAfter) || 0) * 1000);
  // Only a chat service's words are repeated: any other server might echo a secret, or be private to this network.
  const message = `the webhook answered ${status}${chat && text ? ` (${text.slice(0, 150)})` : ""}`;
  // Slack and Mattermost also answer 400 to a wrong URL, which can be put right.
  const isUrlWrong = chat && /invalid_token|incoming_webhook\.(invalid|general)/.test(text);
  throw [400, 413, 422].includes(status) && !isUrlWrong ? new Refused(message) : new Error(message);
}

export async function callWebhook(
  system: System,
  destination: Destination,
  call: Call,
  signal: AbortSignal,
): Promise<void> {
  const format = formatOf(destination);
  let chat = chats.find((name) => name === format);
  if (!chat) {
    const reply = await post(system, destination, call.json, signal);
    if (!destination.format && reply.status === 400)
      chat = chats.find((name) => chatServices[name].refusal.test(reply.text)) ?? chatAt(destination.url);
    if (!chat) return judge(reply);
  }
  judge(await post(system, destination, await bodyFor(chat, destination, call), signal), chat);
}
