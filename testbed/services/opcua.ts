import { X509Certificate } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** `value` is Python. With no `time` or `status` it is good, and of now. */
export interface Variable {
  type: string;
  value: string;
  time?: string;
  status?: string;
  unit?: string;
}

export interface OpcuaServer {
  url: string;
  fingerprint: string;
  /** Adds or changes variables of the object Boiler. Each has the ID `nsu=urn:plant;s=NAME`. */
  set(variables: Record<string, Variable>): void;
  trust(certificate: Buffer): void;
  signal(name: NodeJS.Signals): void;
  stop(): Promise<void>;
  /** The namespace has another number each time. */
  start(): Promise<void>;
}

const script = `
import asyncio, datetime, json, os, sys
from pathlib import Path
from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        if (username, password) in [(None, None), ("reader", "sesame-4711")]: return User(role=UserRole.User)

async def judge(certificate, description):
    if not os.path.exists("trusted.der") or certificate.public_bytes(Encoding.DER) != Path("trusted.der").read_bytes():
        raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)

async def main(port, starts, *policies):
    await setup_self_signed_certificate(Path("key.pem"), Path("cert.der"), "urn:plc", "plc", [ExtendedKeyUsageOID.SERVER_AUTH], {})
    server = Server(user_manager=Users())
    await server.init()
    await server.set_application_uri("urn:plc")
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType[name] for name in policies])
    await server.load_certificate("cert.der")
    await server.load_private_key("key.pem")
    if "NoSecurity" not in policies: server.set_certificate_validator(judge)
    for start in range(int(starts)): await server.register_namespace(f"urn:other:{start}")
    space = await server.register_namespace("urn:plant")
    boiler = await server.nodes.objects.add_object(ua.NodeId("Boiler", space), "Boiler")
    known = {}
    async def update():
        for name, given in json.load(open("variables.json")).items():
            if known.get(name) == given: continue
            id, value = ua.NodeId(name, space), ua.Variant(eval(given["value"]), ua.VariantType[given["type"]])
            if name not in known:
                node = await boiler.add_variable(id, name, value)
                if "unit" in given: await node.add_property(ua.NodeId(name + ".unit", space), "0:EngineeringUnits", ua.EUInformation(DisplayName=ua.LocalizedText(given["unit"])))
            time = datetime.datetime.fromisoformat(given["time"]) if "time" in given else datetime.datetime.now(datetime.UTC)
            await server.write_attribute_value(id, ua.DataValue(value, ua.StatusCode(getattr(ua.StatusCodes, given.get("status", "Good"))), SourceTimestamp=time))
            known[name] = given
    await update()
    async with server:
        while True:
            await asyncio.sleep(0.05)
            await update()

asyncio.run(main(*sys.argv[1:]))
`;

/** The server of asyncua, which shares no code with the client. `policies` are names of its SecurityPolicyType. */
export async function startOpcua(
  site: Site,
  policies: string[],
  first: Record<string, Variable>,
): Promise<OpcuaServer> {
  const python = path.join(path.dirname(findProgram({ name: "uaserver", conda: "asyncua", onlyOwn: true })), "python");
  const server = new Server(site, "SIGKILL", true);
  const inFolder = (name: string): string => path.join(server.folder, name);
  const port = await freePort();
  const variables = {};
  let starts = 0;
  const set = (more: Record<string, Variable>): void =>
    fs.renameSync(server.put("next.json", JSON.stringify(Object.assign(variables, more))), inFolder("variables.json"));
  const start = (): Promise<void> =>
    server.start(python, [server.put("plc.py", script), String(port), String(starts++), ...policies], port);
  set(first);
  await start();
  return {
    url: `opc.tcp://127.0.0.1:${port}`,
    fingerprint: new X509Certificate(fs.readFileSync(inFolder("cert.der"))).fingerprint256,
    trust: (certificate) => fs.writeFileSync(inFolder("trusted.der"), certificate),
    signal: (name) => void server.child?.kill(name),
    ...{ set, start, stop: () => server.stop() },
  };
}
