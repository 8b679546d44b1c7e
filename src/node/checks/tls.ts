import { createPrivateKey, X509Certificate } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { Fault, messageOf } from "../../../protocol/fault.js";
import type { Check } from "../../platform/service.js";
import type { NodeSettings } from "../../platform/settings/node.js";
import { formatDuration, isoTime } from "../../platform/text/format.js";

const subject = "tls";
const renewWithinMs = 14 * 86_400_000;

const fail = (message: string, remedy: string): Check => ({ subject, ok: false, message, remedy });

function load<T>(dir: string, setting: string, file: string, parse: (pem: string) => T): T {
  try {
    return parse(fs.readFileSync(path.resolve(dir, file), "utf8"));
  } catch (cause) {
    const remedy = `Point ${setting} at a PEM file with no passphrase, which the node's user can read.`;
    throw new Fault("usage", "bad_tls", `${setting} (${file}) cannot be read: ${messageOf(cause)}.`, remedy, { cause });
  }
}

function chainIn(pem: string): [X509Certificate, ...X509Certificate[]] {
  const [first, ...rest] = pem.match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g) ?? [];
  if (!first) throw new Error("it holds no certificate");
  return [new X509Certificate(first), ...rest.map((block) => new X509Certificate(block))];
}

function checkDates(certificate: X509Certificate, now: number): Check {
  const [from, to] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  const renew = "Renew it, and restart the daemon. If the date is wrong, set the clock.";
  if (now < from) return fail(`The certificate is not valid until ${isoTime(from)}.`, "Set this machine's clock.");
  if (now > to) return fail(`The certificate expired at ${isoTime(to)}.`, renew);
  const message = `The certificate expires in ${formatDuration(to - now)}.`;
  // One that is issued for a few days is renewed by a program, and is not late until its last quarter.
  return to - now < Math.min(renewWithinMs, (to - from) / 4) ? fail(message, renew) : { subject, ok: true, message };
}

/** `url` is where a hub sends its spokes. */
export function checkTls(dir: string, settings: NodeSettings & { url?: string }, now: number): Check[] {
  const { tls, listen } = settings;
  if (tls.cert === undefined && tls.key === undefined) {
    const isLocal = /^(127\.|::1$|localhost$)/.test(listen.host);
    const who = isLocal ? "Only this machine can connect." : "Tokens and data cross the network in the clear.";
    return [{ subject, ok: true, message: `Off on ${listen.host}:${listen.port}. ${who}` }];
  }
  if (!tls.cert || !tls.key) return [fail("Only one of tls.cert and tls.key is set.", "Set both, or neither.")];

  const chain = load(dir, "tls.cert", tls.cert, chainIn);
  const [certificate] = chain;
  const problems: Check[] = [];
  if (!certificate.checkPrivateKey(load(dir, "tls.key", tls.key, createPrivateKey))) {
    problems.push(fail("tls.key is not the key of tls.cert.", "Use the pair that was issued together."));
  }
  const keyFile = path.resolve(dir, tls.key);
  if (fs.statSync(keyFile).mode & 0o004) {
    problems.push(fail(`Anyone can read ${keyFile}.`, "Close it to other users with `chmod o-r`."));
  }
  const url = settings.url?.startsWith("https:") ? new URL(settings.url) : undefined;
  const host = url?.hostname.replace(/^\[|\]$/g, "");
  if (host && !(net.isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host))) {
    const names = certificate.subjectAltName ?? certificate.subject;
    const remedy = `Get a certificate that names ${host}, or change \`url\`.`;
    problems.push(fail(`The certificate is for ${names}, and join codes send spokes to ${host}.`, remedy));
  }
  const authorities = tls.ca ? load(dir, "tls.ca", tls.ca, chainIn) : undefined;
  if (authorities && !chain.some((one) => authorities.some(({ publicKey }) => one.verify(publicKey)))) {
    const remedy = "Point tls.ca at the authority that issued it, and put any intermediate certificate in tls.cert.";
    problems.push(fail("tls.cert is not signed by tls.ca, so new spokes will not trust it.", remedy));
  }
  return [checkDates(certificate, now), ...problems];
}
