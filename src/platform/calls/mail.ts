import { once } from "node:events";
import net from "node:net";
import type { Transporter } from "nodemailer";
import { sha256 } from "../../../protocol/crypto.js";
import { codeOf, messageOf } from "../../../protocol/fault.js";
import { driver } from "../driver.js";
import { type Call, Refused } from "./call.js";
import type { Destination } from "./destination.js";
import { fitted } from "./notice.js";

/** The URL is taken apart here, since the library would read options from it, such as a program to run. */
async function withServer<T>(
  destination: Destination,
  signal: AbortSignal,
  use: (server: Transporter) => Promise<T>,
): Promise<T> {
  const { createTransport } = await driver("nodemailer", import("nodemailer"));
  const url = new URL(destination.url);
  const [host, secure] = [url.hostname.replace(/^\[|\]$/g, ""), url.protocol === "smtps:"];
  const port = Number(url.port) || (secure ? 465 : 25);
  const [user, pass] = [decodeURIComponent(url.username), destination.password ?? decodeURIComponent(url.password)];
  // This machine's own relay has no certificate for such a name, and nobody is in between.
  const isLocal = ["localhost", "127.0.0.1", "::1"].includes(host);
  // The socket is made here so that the signal can end it.
  const connection = net.connect({ host, port, signal }).on("error", () => {});
  try {
    await once(connection, "connect");
    const auth = user ? { user, pass } : undefined;
    const tls = { rejectUnauthorized: !isLocal };
    return await use(
      createTransport({ host, port, secure, connection, auth, tls, requireTLS: Boolean(user) && !isLocal }),
    );
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    connection.destroy();
  }
}

/** Connects and logs in, and sends nothing. */
export async function greetMailServer(destination: Destination, signal: AbortSignal): Promise<void> {
  await withServer(destination, signal, (server) => server.verify());
}

export async function sendMail(destination: Destination, call: Call, signal: AbortSignal): Promise<void> {
  const { from = "", to } = destination;
  const { title, lines } = fitted(await call.notice(), { line: 10_000, total: 200_000 });
  const mail = {
    ...{ from, to, subject: title, text: `${[title, "", ...lines].join("\n")}\n` },
    // A retry has the same ID, by which mailboxes drop a second copy.
    messageId: `<${sha256(call.json).slice(0, 32)}@${from.split("@")[1]}>`,
    headers: { "Auto-Submitted": "auto-generated" },
  };
  const { rejected = [] } = await withServer(destination, signal, (server) => server.sendMail(mail)).catch(
    (error: unknown) => {
      const isPermanent = codeOf(error) === "EMESSAGE" && !/: 4\d\d\b/.test(messageOf(error));
      throw isPermanent ? new Refused(`the mail server refused it (${messageOf(error)})`) : error;
    },
  );
  // The others have it, and must not be held up or get it again.
  if (rejected.length > 0) throw new Refused(`the mail server refused it for ${rejected.join(", ")}`);
}
