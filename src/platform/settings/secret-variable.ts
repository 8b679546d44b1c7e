export function variableFor(name: string): string {
  return `HUBWARD_SECRET_${name.toUpperCase()}`;
}
