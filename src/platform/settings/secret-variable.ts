export function variableFor(name: string): string {
  return `HUBWARD_SECRET_${name.toUpperCase()}`;
}

/** The name in `${secret.NAME}`, if that is all of the text. */
export const secretIn = (text: string): string | undefined => /^\$\{secret\.(\w+)\}$/.exec(text)?.[1];
