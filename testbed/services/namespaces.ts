import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";

export interface Host {
  address: string;
  /** The path of a script that runs a program on this host. */
  wrap(program: string): string;
}

/** Two hosts with a cable between them and no other network, each in a namespace of its own. It takes root. */
export function twoHosts(site: Site): [Host, Host] {
  const program = findProgram({ name: "ip", debian: "iproute2" });
  const ip = (line: string): unknown => execFileSync(program, line.split(" "));
  const names = [1, 2].map(() => `hubward-${randomBytes(4).toString("hex")}`);
  for (const name of names) {
    ip(`netns add ${name}`);
    site.onClose(() => ip(`netns delete ${name}`));
  }
  ip(`-n ${names[0]} link add eth0 type veth peer name eth0 netns ${names[1]}`);

  function host(name: string | undefined, address: string): Host {
    for (const line of [`address add ${address}/24 dev eth0`, "link set eth0 up", "link set lo up"]) {
      ip(`-n ${name} ${line}`);
    }
    const wrap = (wrapped: string): string => {
      const script = site.path(`on-${randomBytes(4).toString("hex")}`);
      fs.writeFileSync(script, `#!/bin/sh\nexec '${program}' netns exec ${name} '${wrapped}' "$@"\n`, { mode: 0o755 });
      return script;
    };
    return { address, wrap };
  }
  return [host(names[0], "192.0.2.1"), host(names[1], "192.0.2.2")];
}
