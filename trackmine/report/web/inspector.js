// The panel that shows the track under the cursor in its frame.

const PLACE_DELAY = 60; // ms, so that a held arrow key does not ask about every track that it passes

function inFrame(card) {
  if (!card.box) return element("div.frame.waiting", {});
  const [x1, y1, x2, y2] = card.box.map((share) => 100 * share);
  const style = `left: ${x1}%; top: ${y1}%; width: ${x2 - x1}%; height: ${y2 - y1}%`;
  return element(
    "div.frame",
    { style: `aspect-ratio: ${card.aspect}; --aspect: ${card.aspect}` },
    element("img", { src: source.picture(card), alt: `Frame ${card.frame} of ${card.sequence}` }),
    element("div.box", { style }),
  );
}

function enlarge() {
  if (state.card?.box) popup(inFrame(state.card));
}

function inspect(card) {
  state.card = card;
  paintInspector();
  paintHints();
  clearTimeout(inspect.timer);
  if (!card || card.box) return;
  inspect.timer = setTimeout(async () => {
    await source.place(card);
    if (state.card === card) paintInspector();
  }, PLACE_DELAY);
}

function paintInspector() {
  const { card } = state;
  document.body.classList.toggle("inspecting", Boolean(card));
  if (!card) return;
  const { track_id: track, sequence } = card;
  const moments =
    card.moments?.length > 1 ? card.moments.map((frame) => address("moment", { sequence, track_id: track, frame })) : [];
  const standing = { named: "named by you", rejected: "dropped by you", junk: "marked by you" }[card.verdict];
  const link = element("a", { href: `#clusters/cluster%3A${card.cluster}` }, `Cluster ${card.cluster}`);
  const facts = {
    Sequence: sequence,
    Frames: `${card.first_frame} to ${card.last_frame}, seen in ${card.frame_count}`,
    Shown: `frame ${card.frame}` + (card.box ? `, at ${clock(card.time)}` : ""),
    Score: card.score.toFixed(2),
    Oracle: card.verdict && card.label,
    Group: card.cluster !== null && (card.cluster < 0 ? "outlier" : link),
    Track: element("code", {}, track),
  };
  const listed = Object.entries(facts).filter(([, value]) => value);
  fill(
    byId("inspector"),
    Object.assign(inFrame(card), { onclick: enlarge, title: "Enlarge (f)" }),
    element(
      "div.moments",
      {},
      (moments.length ? moments : [source.crop(card)]).map((src) => element("img", { src, alt: "" })),
    ),
    element(
      "div.heading",
      {},
      dot(card.hue),
      element("h2", {}, card.verdict === "junk" ? "Junk" : (card.category ?? "Unknown")),
      element("span.details", {}, standing ?? (card.label && "labelled by the oracle")),
    ),
    element(
      "dl",
      {},
      listed.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]),
    ),
    live && trackButtons(),
  );
}

function trackButtons() {
  const { size } = state.selected;
  return element(
    "div.edits",
    {},
    element("h3", {}, size ? `${counted(size, "track")} selected` : "This track"),
    element(
      "div.actions",
      {},
      isSuggested(state.group) && button("Accept", "a", acceptTracks),
      button("Name", "t", nameTracks),
      button("Drop", "d", dropTracks),
      button("Junk", "x", junkTracks),
      button("Clear", "c", clearTracks),
      button("Similar", "s", showSimilar),
    ),
  );
}
