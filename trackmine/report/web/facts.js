// The pages about the run as a whole: its statistics, and its video.

function table(columns, rows) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell, index) => element(tag, { className: index > 1 ? "number" : "" }, cell)),
    );
  return element(
    "table",
    {},
    line("th", columns),
    rows.map((row) => line("td", row)),
  );
}

function statisticsPage() {
  const figures = content.figures.map(([label, value]) =>
    element("div.figure", {}, element("b", {}, value), element("span", {}, label)),
  );
  const categories = content.pages.categories.filter((group) => group.key !== "junk");
  const largest = Math.max(...categories.map((group) => group.size));
  const bars = categories
    .toSorted((a, b) => b.size - a.size)
    .flatMap(({ key, title, size, hue }) => [
      element("a", { href: `#categories/${encodeURIComponent(key)}` }, title),
      element("span.bar", { style: `width: ${(100 * size) / largest}%; background: ${colour(hue)}` }),
      element("span.number", {}, figure(size)),
    ]);
  const sequences = content.sequences.map((row) => [
    row.sequence + (row.complete ? "" : " (incomplete)"),
    row.kind + (row.stereo ? ", stereo" : ""),
    clock(row.duration),
    ...[row.frame_count, row.known, row.unknown].map(figure),
  ]);
  const unlisted = (content.sequences[0]?.total ?? 0) - sequences.length;
  const models = Object.entries(content.models);
  const panel = (title, ...children) => element("section.panel", {}, element("h2", {}, title), ...children);
  return element(
    "div.facts",
    {},
    element("div.figures", {}, figures),
    bars.length > 0 && panel("Tracks by category", element("div.bars", {}, bars)),
    panel(
      "Recordings",
      table(["Sequence", "Kind", "Length", "Frames", "Known tracks", "Unknown tracks"], sequences),
      unlisted > 0 && element("p.lead", {}, `And ${figure(unlisted)} more, in the table sequences.`),
    ),
    models.length > 0 && panel("Models", table(["Role", "Model"], models)),
  );
}

function videoPage() {
  const { url, chapters, note } = content.video;
  if (!url) return notice("No video", note ?? "trackmine report makes one, unless --video-seconds is 0.");
  const video = element("video", { src: live ? address(url) : url, controls: true, muted: true, autoplay: true, loop: true });
  const jumps = chapters.map(({ sequence, at, from, to }) =>
    button(`${sequence} · ${clock(from)}–${clock(to)}`, "", () => (video.currentTime = at)),
  );
  const key =
    "A box is labelled with its category, or with # and its cluster. White boxes are unknown and in no cluster.";
  return element("div.facts", {}, element("p.lead", {}, note ?? key), video, element("div.actions", {}, jumps));
}
