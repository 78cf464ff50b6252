// The list of jobs. Cards change in place, so that focus and open details outlive each poll.

import { get, send } from "./api.js";
import { curlButton } from "./curl.js";
import { $, button, h, put } from "./dom.js";
import { counted, whole } from "./format.js";
import { searchIn } from "./search.js";
import { empty, failure } from "./states.js";

const MOST_OLD = 20; // of the jobs that had ended before this page saw them
const COUNTS = ["added", "updated", "unchanged", "rejected", "pruned", "truncated"];
const list = $("#jobs");
const none = empty("No jobs yet", h("p", "Add a file, and watch it being indexed here."));
const cards = new Map();

const isUnfinished = (job) => job.state === "queued" || job.state === "running";

function summary({ progress, rate }) {
  const counts = COUNTS.filter((name) => progress[name]);
  const parts = counts.map((name) => `${whole(progress[name])} ${name}`);
  if (rate) parts.push(`${rate.toLocaleString("en")} documents a second`);
  return parts.join(" · ");
}

const overwritten = (count) =>
  `This overwrote ${counted(count, "document")} from other files, which had the same ids. ` +
  "Give the files distinct ids, or a collection each.";

function makeCard(job, requests) {
  const name = job.task.filename ?? "Reindex";
  const path = `v1/jobs/${job.id}`;
  const stop = { method: "DELETE", path };
  const state = h("span.badge", { role: "status" });
  const bar = h("progress", { ariaLabel: `Progress of ${name}` });
  const [counts, trouble, rows, rowCount] = [h("p.muted"), h("div"), h("ul"), h("summary")];
  const warning = h("p.failure", { hidden: true });
  const rejects = h("details", rowCount, rows);
  const cancel = () => send(stop).then(update, (error) => put(trouble, failure(error)));
  const running = h("div.row", button("Cancel", cancel), curlButton(`cancel ${name}`, stop));
  const search = button(`Search ${job.collection}`, () => searchIn(job.collection));
  const element = h(
    "article.job",
    { ariaLabel: name },
    h(
      "div.heading",
      h("h3", name, h("span.muted", ` into ${job.collection}`)),
      state,
      requests ? curlButton(`index ${name}`, ...requests) : curlButton(`watch ${name}`, get(path)),
    ),
    [bar, counts, warning, trouble, rejects, running, search],
  );

  function update(now) {
    if (state.textContent !== now.state) {
      state.textContent = state.dataset.state = now.state;
      put(trouble, now.error && failure({ message: now.error }));
    }
    bar.hidden = running.hidden = !isUnfinished(now);
    if (now.progress.fraction || now.state === "queued") bar.value = now.progress.fraction ?? 0;
    else bar.removeAttribute("value"); // under way, with no telling how far
    counts.textContent = summary(now);
    warning.hidden = !now.progress.displaced;
    warning.textContent = warning.hidden ? "" : overwritten(now.progress.displaced);
    search.hidden = now.state !== "done";
    rejects.hidden = !now.rejects.length;
    rowCount.textContent = `Why ${counted(now.rejects.length, "row")} could not be read`;
    for (const { line, reason } of now.rejects.slice(rows.children.length)) {
      rows.append(h("li", line && `Line ${line}: `, reason));
    }
  }
  return { element, update };
}

/** `requests` are those that started the job, if this page did. */
export function showJob(job, requests) {
  if (requests || !cards.has(job.id)) {
    cards.get(job.id)?.element.remove(); // a poll may have seen the job first
    cards.set(job.id, makeCard(job, requests));
    none.remove();
    list.prepend(cards.get(job.id).element);
  }
  cards.get(job.id).update(job);
}

export async function refreshJobs(signal) {
  const { jobs } = await send(get("v1/jobs"), signal);
  const shown = jobs.filter(
    (job, place) => place < MOST_OLD || isUnfinished(job) || cards.has(job.id),
  );
  for (const job of shown.toReversed()) showJob(job);
  for (const [id, { element }] of cards) {
    if (jobs.some((job) => job.id === id)) continue;
    element.remove();
    cards.delete(id);
  }
  if (!cards.size) put(list, none);
}
