// The editor keeps a draft of the text. This keeps what is typed around it: the name, labels and parameters.
import { Shelf } from "../shelf.js";

type Field = HTMLInputElement | HTMLTextAreaElement;

interface Typed {
  key: string;
  /** The version that the text began as. A later version brings its own values. */
  base: string;
  values: Record<string, string>;
}

const shelf = new Shelf<Typed>("hubward pipeline fields", 20);

export function keepFields(form: HTMLFormElement, key: string): void {
  const fields = [...form.querySelectorAll<Field>("input[name]:not([type]), textarea:not([data-draft])")];
  const { value: base, dataset } = form.elements.namedItem("base") as HTMLInputElement;
  const isOwn = (typed: Typed): boolean => typed.key === key && typed.base === base;
  // A form that comes back from the hub is newer than what was kept.
  const kept = dataset.posted === undefined ? shelf.read().find(isOwn) : undefined;
  for (const field of fields) {
    const value = kept?.values[field.name];
    if (value === undefined || value === field.value || field.value !== field.defaultValue) continue;
    field.value = value;
    field.closest("details")?.setAttribute("open", "");
  }
  form.addEventListener("input", () => {
    shelf.replace(isOwn, { key, base, values: Object.fromEntries(fields.map(({ name, value }) => [name, value])) });
  });
}

/** A new pipeline that has been rolled out is no longer a draft. */
export function forgetDraft(name: string, given: string): void {
  new Shelf<{ text: string }>("hubward draft pipeline ", 20).replace(({ text }) => text === given);
  shelf.replace(({ values }) => values.name?.trim() === name);
}
