import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readMap } from "./map.js";

function read(content, options = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-map-"));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  fs.writeFileSync(path.join(folder, "map.csv"), content);
  return readMap(path.join(folder, "map.csv"), { map: "map.csv", ...options }, new Set());
}

const plain = "name,address,type,scale,unit\nair,16,int16,0.1,°C\n";

test.each([
  ["plainly", plain],
  [
    "by a German spreadsheet",
    "\ufeffBoiler 2;;;;\r\n\r\nName;Address;Data Type;Factor;Units\r\nair;16;S16;0,1;°C\r\n;;;;\r\n",
  ],
  ["as UTF-16 with tabs", Buffer.from(`\ufeff${plain.replaceAll(",", "\t")}`, "utf16le")],
  ["in Windows' encoding", Buffer.from(plain, "latin1"), { encoding: "windows-1252" }],
  ["from a manual", 'Address (hex),Tag,Format,Scale,Unit,Notes\nSensors\n0010h,air,INT16,0.1,°C,"north, high"\n'],
  ["with Modicon numbers", plain.replace("16", "400017"), { addresses: "modicon" }],
  ["counting from 1", plain.replace("16", "17"), { addresses: "from_1" }],
])("a map that is saved %s gives the same register", (_, content, options) => {
  expect(read(content, options)).toMatchObject([
    { name: "air", table: "holding", address: 16, type: "int16", scale: 0.1, unit: "°C" },
  ]);
});

test.each([
  [Buffer.from(plain, "latin1"), /not UTF-8/],
  ['name,address\nair,1\n"water,2\noil,3', /a quote opens on line 3/],
  ["name,address\nair,40001", /may be a Modicon number/],
  ["name,address,scale\nair,1,0,1", /line 2: it has more fields/],
  ['name,address,scale\nair,1,"1,000"', /thousands mark/],
  ["name,address,gain\nair,1,10", /gain has no one meaning/],
  ["name,register,offset\nair,1,0\nwater,2,1", /offsets are addresses/],
  ["name,address,unit\nair,1,3", /units are numbers/],
  ["name,address,type\nair,1,int", /the type int is not one of/],
  ["name,address\nair,1\nAir,2", /line 3: Air has the name of another/],
  ["name,address,type\nair,,int16", /line 2: it has no address/],
  ["name,address,table,type\nair,1,coil,int16", /only single bits/],
])("a map that could be misread is refused: %s", (content, message) => {
  expect(() => read(content)).toThrow(message);
});
