// What the pages cannot do without a script. It knows no page: each asks for it by attributes.
//
//   form[data-api="METHOD /path"]  Sends the fields as JSON, or a file as it is. A submit button may have its own.
//     data-then="/path"            Where to go next. `{name}` is a field here and above, or else a part of the reply.
//     data-done="Saved"            What to say, when the page stays and is refreshed.
//     data-guard                   Asks before changes are left unsaved.
//     data-needs-saved             Refuses while there are such changes, since it would act without them.
//     <template>                   Shows the reply, through `data-text`, `data-each`, `data-if` and `data-unless`.
//   name="a/[0]/b", "a/[]"         A field's place in the JSON. Each name in it is percent-encoded.
//     data-json                    The value is JSON, and is sent with every digit.
//     data-empty="null|omit"       What an empty value means.
//     data-path                    The value goes only into the path.
//   [data-if-changed]              The fields in it are sent only if one of them was changed.
//   [data-live="MILLISECONDS"]     Refreshes the page for as long as it is there.
//   button[data-open|data-copy]    Opens the dialog, or copies the text, that has this id.
//   button[data-close]             Closes its dialog.
//   button[data-suggest]           Gives the empty fields that it selects their `data-suggestion`.

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */
/** @typedef {{ message: string, at?: object, hints?: string[] }} Problem */
/** @typedef {Map<string, Tree | string>} Tree Its leaves are JSON texts, and a list's keys are in brackets. */

class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);

/** @type {(within: ParentNode) => Field[]} */
const fieldsIn = (within) => /** @type {Field[]} */ (all("input[name], select[name], textarea[name]", within));

/** @type {(field: Field) => boolean} */
const isTickable = (field) => field.type === "checkbox" || field.type === "radio";

/** @param {Field} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement) {
    return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  }
  if (field instanceof HTMLInputElement && isTickable(field)) return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

/** @type {(within: ParentNode) => boolean} */
const hasChanges = (within) => fieldsIn(within).some(isChanged);

const hasUnsaved = () => all("form[data-guard]").some(hasChanges);

// Requests

/** The field's value as JSON, unless it is left out. @param {Field} field */
function jsonOf(field) {
  const { value, dataset } = field;
  const group = field.closest("[data-if-changed]");
  if (field.disabled || "path" in dataset || (group && !hasChanges(group))) return undefined;
  if (field.type === "checkbox" && !field.hasAttribute("value")) return String(field.matches(":checked"));
  if (isTickable(field) && !field.matches(":checked")) return undefined;
  if (value === "" && dataset.empty) return dataset.empty === "null" ? "null" : undefined;
  if (!("json" in dataset)) return JSON.stringify(value);
  try {
    JSON.parse(value);
    return value;
  } catch {
    field.focus();
    const label = field.labels?.[0]?.textContent?.trim() ?? field.ariaLabel;
    const hint = 'write a number such as 12.5, true, false, null, a "text" in quotes, a [list] or an {object}';
    throw new Refusal({ message: `the value of “${label}” cannot be read`, hints: [hint] });
  }
}

/** @type {(tree: Tree | string) => string} */
function written(tree) {
  if (typeof tree === "string") return tree;
  const entries = [...tree];
  if (entries[0]?.[0].startsWith("[")) return `[${entries.map(([, item]) => written(item)).join()}]`;
  return `{${entries.map(([name, member]) => `${JSON.stringify(decodeURIComponent(name))}:${written(member)}`).join()}}`;
}

/** @param {HTMLFormElement} form */
function bodyOf(form) {
  /** @type {Tree} */
  const root = new Map();
  for (const field of fieldsIn(form)) {
    if (field instanceof HTMLInputElement && field.files?.[0]) return field.files[0];
    const json = jsonOf(field);
    if (json === undefined) continue;
    const names = field.name.split("/");
    const last = names.pop() ?? "";
    let tree = root;
    for (const name of names) {
      const known = tree.get(name);
      const branch = known instanceof Map ? known : new Map();
      tree.set(name, branch);
      tree = branch;
    }
    tree.set(last === "[]" ? `[${tree.size}]` : last, json);
  }
  return new Blob([written(root)], { type: "application/json" });
}

/** @type {(value: any, path: string) => any} */
const pick = (value, path) => path.split(".").reduce((inner, name) => (name ? inner?.[name] : inner), value);

/** @type {(path: string, form: HTMLFormElement, reply?: unknown) => string} */
const filled = (path, form, reply) =>
  path.replace(/\{([\w.]+)\}/g, (_, name) =>
    encodeURIComponent(fieldsIn(form).find((field) => field.name === name)?.value ?? pick(reply, name)),
  );

/** @type {(path: string, request?: RequestInit) => Promise<{ response: Response, reply: any }>} */
async function ask(path, request) {
  const response = await fetch(path, request).catch(() => {
    throw new Refusal({ message: "the server cannot be reached", hints: ["check your connection, and try again"] });
  });
  return { response, reply: await response.json().catch(() => null) };
}

/** Asked for each time, so that a form outlives its session. */
async function csrfToken() {
  if (!document.getElementById("page")) return "";
  const { response, reply } = await ask("/api/session");
  if (response.status !== 401) return reply?.csrf_token ?? "";
  throw new Refusal({ message: "you have been signed out", hints: ["sign in again in another tab, and then try again here"] });
}

/** @type {(form: HTMLFormElement, operation: string) => Promise<unknown>} */
async function call(form, operation) {
  const [method, path = ""] = operation.split(" ");
  const body = bodyOf(form);
  const { response, reply } = await ask(filled(path, form), { method, body, headers: { "X-CSRF-Token": await csrfToken() } });
  if (response.ok) return reply;
  throw new Refusal(reply?.error ?? { message: `the server answered ${response.status} ${response.statusText}` });
}

// Replies

/** Fills in a copy of a template. Values only ever become text. @type {(parent: ParentNode, value: unknown) => void} */
function fill(parent, value) {
  for (const element of all(":scope > *", parent)) {
    const { each, text, if: needed, unless } = element.dataset;
    if ((needed && !pick(value, needed)) || (unless && pick(value, unless))) {
      element.remove();
    } else if (each !== undefined) {
      delete element.dataset.each;
      for (const item of pick(value, each) ?? []) {
        const holder = document.createElement("div");
        holder.append(element.cloneNode(true));
        fill(holder, item);
        element.before(...holder.children);
      }
      element.remove();
    } else if (text === undefined) {
      fill(element, value);
    } else {
      element.textContent = pick(value, text) ?? "";
      element.classList.toggle("null", pick(value, text) === null);
    }
  }
}

/** @type {(form: HTMLFormElement, template: Element | null, value?: unknown) => void} */
function show(form, template, value) {
  const output = form.querySelector("[data-output]") ?? form.appendChild(document.createElement("div"));
  output.setAttribute("data-output", "");
  output.replaceChildren(template instanceof HTMLTemplateElement ? template.content.cloneNode(true) : "");
  fill(output, value);
  if (template) output.scrollIntoView({ block: "nearest" });
}

/** @param {string} message */
function announce(message) {
  const toast = Object.assign(document.createElement("p"), { className: "toast", textContent: message });
  document.getElementById("toasts")?.replaceChildren(toast);
  setTimeout(() => toast.remove(), 5000);
}

/** @type {(form: HTMLFormElement, asked: DOMStringMap) => Promise<void>} */
async function submit(form, { api = "", then, done }) {
  if ("needsSaved" in form.dataset && hasUnsaved()) throw new Refusal({ message: "save your changes first" });
  const reply = await call(form, api);
  const next = then && new URL(filled(then, form, reply), location.href);
  const template = form.querySelector("template");
  if (!template) form.reset();
  if ("guard" in form.dataset) for (const other of all("form[data-needs-saved] [data-output]")) other.replaceChildren();
  if (next) return location.assign(next.origin === location.origin ? next : "/");
  show(form, template, reply);
  if (!template) form.closest("dialog")?.close();
  if (!template || form.closest("dialog")) await refresh();
  if (done) announce(done);
}

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const { dataset } = form;
  if (!dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  show(form, null);
  try {
    await submit(form, { ...dataset, ...event.submitter?.dataset });
  } catch (error) {
    const problem = error instanceof Refusal ? error.problem : { message: String(error) };
    show(form, document.getElementById("problem"), { error: problem });
  } finally {
    form.ariaBusy = null;
  }
});

// Refreshing

/** @type {(node: Node) => string} */
const identity = (node) => `${node.nodeName}#${node instanceof Element ? node.getAttribute("id") : ""}`;

/** Makes `old` like `fresh` in place, so that focus, scrolling and typing survive. @type {(old: Node, fresh: Node) => void} */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A form in use keeps its hidden fields too, since they say what its user has seen.
  if (old.matches("dialog[open], [data-output]") || (old instanceof HTMLFormElement && hasChanges(old))) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.get(identity(child))?.push(child)) spare.set(identity(child), [child]);
  }
  const pairs = [...fresh.childNodes].map((child) => ({ child, match: spare.get(identity(child))?.shift() }));
  for (const child of [...spare.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const { child, match } of pairs) {
    // Text gives way, since an element that is moved loses its focus.
    while (next instanceof Text) {
      if (!(child instanceof Element)) break;
      const text = next;
      next = text.nextSibling;
      text.remove();
    }
    if (match && match === next) next = match.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
}

let timer = 0;
let refreshes = 0;

async function refresh() {
  const turn = ++refreshes;
  const response = await fetch(location.href).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (turn !== refreshes) return;
  const reached = Boolean(response && text && response.status < 500);
  document.getElementById("offline")?.toggleAttribute("hidden", reached);
  if (response?.redirected) return location.assign(response.url);
  const fresh = new DOMParser().parseFromString(text ?? "", "text/html");
  const [oldPage, freshPage] = [document, fresh].map((page) => page.getElementById("page"));
  if (reached && oldPage && freshPage) {
    const focused = document.activeElement;
    localise(fresh);
    morph(oldPage, freshPage);
    document.title = fresh.title;
    if (!focused?.isConnected) document.getElementById("main")?.focus({ preventScroll: true });
  }
  keepLive();
}

function keepLive() {
  clearTimeout(timer);
  const waits = all("[data-live]").map((element) => Number(element.dataset.live));
  if (waits.length > 0 && !document.hidden) timer = setTimeout(refresh, Math.min(...waits));
}

/** Puts times into the reader's zone. @param {ParentNode} page */
function localise(page) {
  const relative = new Intl.RelativeTimeFormat("en");
  for (const time of all("time[datetime]", page)) {
    const moment = new Date(time.getAttribute("datetime") ?? "");
    const minutes = Math.trunc((moment.getTime() - Date.now()) / 60_000);
    if (Number.isNaN(minutes)) continue;
    time.title = moment.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
    if (time.dataset.as === "clock") time.textContent = moment.toLocaleTimeString();
    else if (time.dataset.as === "date" || Math.abs(minutes) >= 6 * 60) {
      time.textContent = moment.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    } else if (Math.abs(minutes) >= 60) time.textContent = relative.format(Math.round(minutes / 60), "hour");
    else time.textContent = minutes ? relative.format(minutes, "minute") : moment.getTime() > Date.now() + 5000 ? "in under a minute" : "just now";
  }
}

// Buttons

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof Element)) return;
  for (const menu of all("details.menu[open]")) menu.toggleAttribute("open", menu.contains(target));
  target.closest("[data-close]")?.closest("dialog")?.close();
  const { open, copy, suggest } = target.closest("button")?.dataset ?? {};
  const named = document.getElementById(open ?? copy ?? "");
  if (open && named instanceof HTMLDialogElement) named.showModal();
  for (const field of /** @type {Field[]} */ (suggest ? all(suggest) : [])) field.value ||= field.dataset.suggestion ?? "";
  if (suggest) markChanges();
  const discarded = target.closest("[type=reset]")?.closest("form");
  if (discarded) {
    show(discarded, null);
    await refresh();
  }
  if (copy && named) {
    getSelection()?.selectAllChildren(named);
    await navigator.clipboard?.writeText(named.textContent ?? "");
    announce("Copied");
  }
});

document.addEventListener("keydown", ({ key }) => {
  for (const menu of key === "Escape" ? all("details.menu[open]") : []) {
    menu.removeAttribute("open");
    menu.querySelector("summary")?.focus();
  }
});

// A closed dialog forgets what was typed or shown in it.
document.addEventListener(
  "close",
  ({ target }) => {
    const form = target instanceof HTMLDialogElement && target.querySelector("form");
    if (!form) return;
    form.reset();
    show(form, null);
  },
  true,
);

function markChanges() {
  for (const group of all("[data-if-changed]")) group.classList.toggle("changed", hasChanges(group));
}

document.addEventListener("input", markChanges);
document.addEventListener("reset", () => setTimeout(markChanges));
document.addEventListener("visibilitychange", keepLive);
addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
localise(document);
keepLive();
