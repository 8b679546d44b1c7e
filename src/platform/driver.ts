import { codeOf, Fault } from "../../protocol/fault.js";

/** Waits for the import of an optional package. */
export function driver<T>(name: string, loading: Promise<T>): Promise<T> {
  return loading.catch((cause: unknown) => {
    if (!codeOf(cause)?.endsWith("MODULE_NOT_FOUND")) throw cause;
    const remedy = "Install Hubward with its optional dependencies.";
    throw new Fault("usage", "missing_driver", `The package ${name} is not installed.`, remedy, { cause });
  });
}
