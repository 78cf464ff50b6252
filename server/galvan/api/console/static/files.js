// The files view uploads dropped or chosen files, and follows their jobs.

import { get, listModels, send } from "./api.js";
import { refreshCollections } from "./collections.js";
import { $, onSubmit, setOptions } from "./dom.js";
import { refreshJobs, showJob } from "./jobs.js";
import { fill, poll } from "./states.js";
import { upload } from "./uploads.js";

const form = $("#upload-form");
const fileInput = $("#chosen");
const dropZone = $("#drop");

export async function open(signal) {
  const embedders = (await listModels()).filter((model) => model.task === "embed");
  setOptions(form.elements.model, embedders.map((model) => model.id));
  poll($("#jobs-status"), signal, async () => {
    await refreshJobs(signal);
    await refreshCollections();
  });
}

const fields = () => Object.fromEntries(new FormData(form));

function add(files) {
  if (form.reportValidity()) upload(Array.from(files), fields(), showJob);
}

/** The sample notes go into their own collection, and the form's reading options are ignored. */
async function addSample() {
  const download = { ...get("ui/sample.jsonl"), download: true };
  const file = new File([await send(download)], "sample.jsonl");
  const onJob = (job, requests) => showJob(job, [download, ...requests]);
  upload([file], { collection: "sample", model: fields().model, language: "" }, onJob);
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // Otherwise the browser would leave the console to show the file.
  location.hash = "files";
  dropZone.classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") add(event.dataTransfer.files);
}

onSubmit(form, () => fileInput.click());
$("#sample").onclick = () => fill($("#sample-state"), addSample);
fileInput.onchange = () => {
  add(fileInput.files);
  fileInput.value = ""; // This lets the same file be chosen again.
};
for (const event of ["dragover", "dragleave", "drop"]) addEventListener(event, onDrag);
