import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import tls from "node:tls";
import type { Link } from "../../harness/link.js";
import type { Site } from "../../harness/site.js";
import { findProgram } from "../../services/programs.js";

export interface CountingLink {
  link: Link;
  url: string;
  /** With TLS, the file of the certificate to trust. */
  ca?: string;
}

/** A link that counts TCP payload. With TLS, every tool meets the same server and certificate at its far end. */
export async function countingLink(site: Site, target: string, isSecure: boolean): Promise<CountingLink> {
  const port = Number(new URL(target).port);
  if (!isSecure) return site.link(port).then((link) => ({ link, url: link.url }));
  const [key, ca] = [site.path("key.pem"), site.path("cert.pem")];
  const request = [
    ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"],
    ...["-subj", "/CN=shore", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", ca],
  ];
  execFileSync(findProgram({ name: "openssl", debian: "openssl", conda: "openssl" }), request, { stdio: "ignore" });
  const server = tls.createServer({ key: fs.readFileSync(key), cert: fs.readFileSync(ca), noDelay: true }, (client) => {
    const plain = net.connect({ port, host: "127.0.0.1", noDelay: true });
    client.pipe(plain).pipe(client);
    client.on("error", () => {}).on("close", () => plain.destroy());
    plain.on("error", () => client.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  site.onClose(() => server.close());
  const link = await site.link((server.address() as net.AddressInfo).port);
  return { link, url: link.url.replace("http:", "https:"), ca };
}
