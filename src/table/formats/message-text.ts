import { isUtf8 } from "node:buffer";
import { Misfit } from "../types.js";
import { textStart } from "./format.js";

export const maxDocumentBytes = 2 ** 20;

export function textOf(bytes: Buffer): string {
  if (bytes.length > maxDocumentBytes) throw new Misfit(`it is over the limit of ${maxDocumentBytes} bytes`);
  if (!isUtf8(bytes)) throw new Misfit("it is not UTF-8 text");
  return bytes.toString("utf8", textStart(bytes));
}
