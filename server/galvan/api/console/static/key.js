// Asks for the API key when the server needs one, and keeps it for this tab only.

import { $, onSubmit } from "./dom.js";

const STORAGE_KEY = "galvan-key";
const dialog = $("#key-dialog");
const form = $("#key-form");
const changeButton = $("#change-key");
let pendingAnswer = null;
let declined = false;

export const key = () => sessionStorage.getItem(STORAGE_KEY);

/** Resolves to whether a key was entered. Once it is dismissed, only the button asks again. */
export function askForKey({ refused }) {
  if (declined) return Promise.resolve(false);
  pendingAnswer ??= new Promise((resolve) => {
    changeButton.hidden = false;
    $("#key-refused").hidden = !refused;
    $("#forget-key").hidden = !key();
    dialog.returnValue = "";
    dialog.onclose = () => {
      form.reset();
      pendingAnswer = null;
      declined = !dialog.returnValue;
      resolve(!declined);
    };
    dialog.showModal();
  });
  return pendingAnswer;
}

export function onKeyChange(handler) {
  changeButton.onclick = async () => {
    declined = false;
    if (await askForKey({ refused: false })) handler();
  };
}

changeButton.hidden = !key();
onSubmit(form, () => {
  sessionStorage.setItem(STORAGE_KEY, form.elements.key.value.trim());
  dialog.close("entered");
});
$("#forget-key").onclick = () => {
  sessionStorage.removeItem(STORAGE_KEY);
  location.reload(); // This clears whatever the key gave access to.
};
