// The loading, empty and error states of a region of the page.

import { button, h, put } from "./dom.js";

const controllers = new WeakMap();

export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);

export const empty = (title, ...more) => h("div.empty", h("strong", title), more);

export const failure = (error, ...actions) =>
  h("div.failure", { role: "alert" }, h("span", error.message), actions);

/** Shows what `work(signal)` returns. A later call for the same region cancels this one. */
export async function fill(region, work) {
  controllers.get(region)?.abort();
  const controller = new AbortController();
  controllers.set(region, controller);
  put(region, loading());
  const retry = button("Try again", () => fill(region, work));
  const content = await work(controller.signal).catch((error) => failure(error, retry));
  if (!controller.signal.aborted) put(region, content);
}

/** Repeats `work` each second until `signal` aborts. While it fails, `status` shows the error. */
export async function poll(status, signal, work) {
  put(status, loading());
  while (!signal.aborted) {
    try {
      if (!document.hidden) {
        await work();
        put(status);
      }
    } catch (error) {
      const isNewError = !signal.aborted && status.textContent !== error.message;
      if (isNewError) put(status, failure(error));
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
