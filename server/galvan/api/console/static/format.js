// Formats values for display, and reads the lists that are typed in.

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const splitAtCommas = (text) => text.split(",").map((part) => part.trim());

export const whole = (number) => Math.round(number).toLocaleString("en");

export const percent = (share) => `${Math.round(100 * share)}%`;

export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export const size = (bytes) =>
  bytes < 1e6 ? `${whole(bytes / 1e3)}\u00a0kB` : `${whole(bytes / 1e6)}\u00a0MB`;
