import os from "node:os";

/** This process's user: its name, or its number if it has none. */
export function userName(): string {
  try {
    return os.userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}
