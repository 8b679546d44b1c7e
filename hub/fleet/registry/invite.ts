import { X509Certificate } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { encodeJoinCode } from "../../../protocol/join-code.js";
import { httpUrl } from "../../../src/platform/settings/node.js";
import type { IdentityNode } from "../../identity/node.js";
import type { SpokeAccess } from "../../identity/registry.js";

export const inviteSettings = { url: httpUrl.optional() };

/** The address that the hub listens on, as the best guess at where spokes will find it. */
function listeningUrl({ url, settings: { listen, tls } }: IdentityNode): string {
  const host = listen.host.includes(":") ? `[${listen.host}]` : listen.host;
  const guess = new URL(url ?? `${tls.cert ? "https" : "http"}://${host}:${listen.port}`);
  if (guess.hostname === "0.0.0.0" || guess.hostname === "[::]") guess.hostname = os.hostname();
  return guess.origin;
}

/** `tls.ca`, or else the hub's own certificate if it signed that itself. */
function authorityOf({ dir, settings: { tls } }: IdentityNode): string | undefined {
  const file = tls.ca ?? tls.cert;
  if (!file) return undefined;
  try {
    const blocks = fs
      .readFileSync(path.resolve(dir, file), "utf8")
      .match(/-+BEGIN CERTIFICATE[^-]*-+[^-]+-+END CERTIFICATE-+/g);
    if (!blocks) throw new Error("it holds no certificate");
    const chain = blocks.map((pem) => new X509Certificate(pem));
    const trusted = tls.ca ? chain : chain.filter((certificate) => certificate.verify(certificate.publicKey));
    return trusted.map(String).join("") || undefined;
  } catch (cause) {
    const remedy = "Point tls.ca and tls.cert at certificates in PEM form.";
    throw new Fault("usage", "bad_tls", `${file} cannot be read: ${messageOf(cause)}`, remedy, { cause });
  }
}

/** Returns a maker of join codes. It fails now, before any secret is issued, if it is going to. */
export async function inviter(
  node: IdentityNode,
  url: string | undefined,
): Promise<(spoke: string, access: SpokeAccess, relay?: boolean) => string> {
  const { signing, sealKey } = await node.keys.newest();
  const hub = {
    hub: node.id,
    url: url ?? listeningUrl(node),
    public_key: signing.publicKey,
    seal_key: sealKey,
    ca: authorityOf(node),
  };
  return (spoke, access, relay) => encodeJoinCode({ spoke, ...hub, ...access, relay: relay || undefined });
}
