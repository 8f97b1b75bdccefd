// What is wrong with a form, in its own words. The API begins an error with the path of a field, as in
// `auth.networking.allowed_hosts[1]: must be…`, and a control's `data-path` says which path it fills. An empty
// one fills the whole body.

import { isObject } from "../api/changes";
import { capital, lines, words } from "../format";

export type Control = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;

export class Fault extends Error {
  constructor(
    message: string,
    /** The name of the field beside which it belongs, if there is one. */
    readonly field?: string,
  ) {
    super(message);
  }
}

const controls = (form: HTMLFormElement) => [...form.querySelectorAll<Control>("[data-path]")];

export const controlNamed = (form: HTMLFormElement | null, name = "") =>
  form?.querySelector<Control>(`[name="${CSS.escape(name)}"]`);

export function labelOf(form: HTMLFormElement | null, name: string) {
  const control = controlNamed(form, name);
  const label = control?.labels?.[0] ?? control?.querySelector("legend");
  return label?.textContent.trim() ?? words(name);
}

/** Throws for the first control that is blank and must not be, or that the browser finds wrong. */
export function checkControls(form: HTMLFormElement) {
  for (const control of controls(form).filter((it) => it.willValidate)) {
    const { name, required, value, validity, validationMessage } = control;
    if (required && !value.trim()) throw new Fault("This cannot be left empty.", name);
    if (!validity.valid) throw new Fault(validationMessage, name);
  }
}

function parseJson<T>(text: string, field: string, fits: (value: unknown) => value is T, shape: string): T {
  try {
    const value = JSON.parse(text);
    if (fits(value)) return value;
  } catch (error) {
    throw new Fault((error as Error).message, field);
  }
  throw new Fault(`This must be ${shape}.`, field);
}

export const parseObject = (text: string, field: string) => parseJson(text, field, isObject, "an object");
export const parseList = (text: string, field: string) =>
  parseJson(text.trim() || "[]", field, Array.isArray, "a list");

/** Moves an error of the API to the control that it is about. */
export function faultOf(error: Error, form: HTMLFormElement): Fault {
  if (error instanceof Fault) return error;
  const message = error.message.replace(/^Another .* has that name/, "name: $&");
  const [, path = "", problem = ""] = /^(metadata\..*?|[a-z_][\w.[\]-]*): (.*)$/s.exec(message) ?? [];
  const steps = (of = "") => `${of.replaceAll("[", ".")}.`;
  const [control] = controls(form)
    .filter((it) => (it.dataset.path ? steps(path).startsWith(steps(it.dataset.path)) : path))
    .toSorted((one, other) => steps(other.dataset.path).length - steps(one.dataset.path).length);
  if (!control) return aboutChoice(error.message, form);

  // What is left of the path is a line of a list, or a place in JSON.
  const rest = path.slice(control.dataset.path?.length);
  const text = control instanceof HTMLTextAreaElement ? control.value : "";
  const line = /^\[\d+]$/.test(rest) && lines(text)[Number(rest.slice(1, -1))];
  const subject = /^\s*[[{]/.test(text) ? rest && `${path}:` : line && `“${line}”:`;
  const sentence = subject ? `${subject} ${problem}` : capital(problem);
  return new Fault(sentence.replace(/\.?$/, "."), control.name);
}

/** An error with no path may name, by its id, an object that was chosen. */
function aboutChoice(message: string, form: HTMLFormElement) {
  const id = /\b[a-z]+_\w{16,}/.exec(message)?.[0];
  const choice = id && form.querySelector<HTMLInputElement | HTMLOptionElement>(`:checked[value="${id}"]`);
  if (!choice) return new Fault(message);
  const [name, field] = "labels" in choice ? [choice.labels?.[0], choice] : [choice, choice.closest("select")];
  return new Fault(
    message.replace(id, () => `“${name?.textContent.trim()}”`),
    field?.name,
  );
}
