// The API key: asked for when the server wants one, and kept for this tab only.

import { $, onSubmit } from "./dom.js";

const ITEM = "galvan-key";
const dialog = $("#key-dialog");
const form = $("#key-form");
const change = $("#change-key");
let asking = null;
let declined = false;

export const key = () => sessionStorage.getItem(ITEM);

/** Resolves to whether a key was entered. Once turned down, it does not ask again unbidden. */
export function askForKey({ refused }) {
  if (declined) return Promise.resolve(false);
  asking ??= new Promise((resolve) => {
    change.hidden = false;
    $("#key-refused").hidden = !refused;
    $("#forget-key").hidden = !key();
    dialog.returnValue = "";
    dialog.onclose = () => {
      form.reset();
      asking = null;
      declined = !dialog.returnValue;
      resolve(!declined);
    };
    dialog.showModal();
  });
  return asking;
}

export function onKeyChange(act) {
  change.onclick = async () => {
    declined = false;
    if (await askForKey({ refused: false })) act();
  };
}

change.hidden = !key();
onSubmit(form, () => {
  sessionStorage.setItem(ITEM, form.elements.key.value.trim());
  dialog.close("entered");
});
$("#forget-key").onclick = () => {
  sessionStorage.removeItem(ITEM);
  location.reload(); // nothing that the key showed stays on the page
};
