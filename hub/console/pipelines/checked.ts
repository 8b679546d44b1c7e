/** What the editor's script is told of a text. The browser's code imports this file, so it imports nothing. */
export interface Checked {
  problems: { line: number; column: number; message: string; remedy: string }[];
  /** Markup. Unset where no step can be read. */
  graph?: string;
  /** The steps that a preview takes a sample for. */
  sources: string[];
  mostSampleBytes: number;
}
