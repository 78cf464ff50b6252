// The files view: takes dropped or chosen files, and watches their jobs.

import { get, listModels, send } from "./api.js";
import { refreshCollections } from "./collections.js";
import { $, offer, onSubmit } from "./dom.js";
import { refreshJobs, showJob } from "./jobs.js";
import { fill, watch } from "./states.js";
import { upload } from "./uploads.js";

const form = $("#upload-form");
const chosen = $("#chosen");
const zone = $("#drop");

export async function open(signal) {
  const embedders = (await listModels()).filter((model) => model.task === "embed");
  offer(form.elements.model, embedders.map((model) => model.id));
  watch($("#jobs-trouble"), signal, async () => {
    await refreshJobs(signal);
    await refreshCollections();
  });
}

const fields = () => Object.fromEntries(new FormData(form));

function add(files) {
  if (form.reportValidity()) upload(Array.from(files), fields(), showJob);
}

/** In a collection of their own, and whatever reading options are set. */
async function addSample() {
  const download = { ...get("ui/sample.jsonl"), saved: true };
  const file = new File([await send(download)], "sample.jsonl");
  const onJob = (job, requests) => showJob(job, [download, ...requests]);
  upload([file], { collection: "sample", model: fields().model }, onJob);
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // or the browser would leave the console to show the file
  location.hash = "files";
  zone.classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") add(event.dataTransfer.files);
}

onSubmit(form, () => chosen.click());
$("#sample").onclick = () => fill($("#sample-state"), addSample);
chosen.onchange = () => {
  add(chosen.files);
  chosen.value = ""; // so that the same file can be chosen again
};
for (const event of ["dragover", "dragleave", "drop"]) addEventListener(event, onDrag);
