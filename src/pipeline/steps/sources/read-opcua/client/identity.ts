// The certificate by which servers know this node.
import { createPrivateKey, X509Certificate } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { crypto_utils, type OPCUAClientOptions } from "node-opcua-client";
import { Fault, messageOf } from "../../../../../../protocol/fault.js";
import { realDisk, writeDurably } from "../../../../../platform/system/disk.js";
import { Mutex } from "../../../../../platform/system/mutex.js";

export const certificateFile = "opcua/certificate.der";
const keyFile = "opcua/key.pem";
const making = new Mutex();

async function make(dir: string): Promise<void> {
  const [privateKey, host] = [await crypto_utils.generatePrivateKey(2048), os.hostname()];
  const { cert } = await crypto_utils.createSelfSignedCertificate({
    ...{ privateKey, subject: "/CN=Hubward", applicationUri: `urn:${host}:Hubward`, dns: [host] },
    // Neither this clock nor the server's need be right.
    ...{ notBefore: new Date("2000-01-01"), notAfter: new Date("2049-12-31") },
    purpose: crypto_utils.CertificatePurpose.ForApplication,
  });
  realDisk.makeFolder(path.dirname(path.join(dir, keyFile)));
  await writeDurably(
    realDisk,
    path.join(dir, keyFile),
    (await crypto_utils.privateKeyToPEM(privateKey)).privPem,
    0o600,
  );
  await writeDurably(realDisk, path.join(dir, certificateFile), new X509Certificate(cert).raw);
}

/** It is made on first use. */
export async function identityIn(dir: string): Promise<OPCUAClientOptions> {
  await making.run(async () => fs.existsSync(path.join(dir, certificateFile)) || make(dir));
  try {
    const certificate = new X509Certificate(fs.readFileSync(path.join(dir, certificateFile)));
    const key = createPrivateKey(fs.readFileSync(path.join(dir, keyFile)));
    if (!certificate.checkPrivateKey(key)) throw new Error("they do not belong together");
    const privateKey = crypto_utils.makePrivateKeyFromPem(String(key.export({ type: "pkcs8", format: "pem" })));
    return {
      applicationName: "Hubward",
      applicationUri: /URI:([^,]+)/.exec(certificate.subjectAltName ?? "")?.[1],
      certificateKeyPairProvider: {
        getCertificate: () => certificate.raw,
        getCertificateChain: () => [certificate.raw],
        getPrivateKey: () => privateKey,
      },
    };
  } catch (error) {
    const message = `${certificateFile} and ${keyFile} cannot be used: ${messageOf(error)}.`;
    throw new Fault("usage", "bad_certificate", message, "Put them back, or delete both to have new ones made.");
  }
}
