// Spans of a text. The server counts code points, where JavaScript's strings count UTF-16 units.

/** The text in order: what lies between spans as strings, and each span as `show` returns it. */
export function withSpans(text, spans, show) {
  const characters = Array.from(text);
  const cut = (start, end) => characters.slice(start, end).join("");
  const parts = [];
  let at = 0;
  for (const span of spans) {
    if (span.end <= at) continue; // several byte tokens can share one character
    parts.push(cut(at, span.start), show(cut(Math.max(at, span.start), span.end), span));
    at = span.end;
  }
  return [...parts, cut(at)];
}

/** `[start, end]` of each word. */
export function wordSpans(text) {
  const spans = [];
  let start = 0;
  for (const part of new Intl.Segmenter("en", { granularity: "word" }).segment(text)) {
    const end = start + Array.from(part.segment).length;
    if (part.isWordLike) spans.push([start, end]);
    start = end;
  }
  return spans;
}
