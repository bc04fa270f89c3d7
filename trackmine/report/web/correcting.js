// Corrections of boxes and tracks. Boxes are in shares of their frame.

function correct(path, card, body, what, done) {
  return send({ path, body: { track_id: card.track_id, ...body }, what, done: () => done });
}

function moveBox(card, frame, box) {
  correct("box", card, { frame, box }, `moving a box on frame ${frame}`, `Moved the box on frame ${frame}`);
}

function deleteBox() {
  const { card, frame } = state;
  correct("box", card, { frame, box: null }, `deleting a box on frame ${frame}`, `Deleted the box on frame ${frame}`);
}

function splitTrack() {
  const { card, frame } = state;
  if (frame <= card.first_frame) return toast("Move to the frame on which the second track is to start.", true);
  const { view, tile } = state;
  send({
    path: "split",
    body: { track_id: card.track_id, frame },
    what: `splitting a track at frame ${frame}`,
    done({ track_id }) {
      if (view.editor) view.query.track = track_id;
      else if (tile) loadCards([track_id]).then(([part]) => addBeside(tile, part));
      return `Split the track: a new one starts at frame ${frame}`;
    },
  });
}

/** Shows the new part of a split track, which is in no cluster, next to the old one. */
function addBeside(tile, card) {
  if (!tracksIn(tile.parentNode).includes(card.track_id)) tile.after(makeTile(card, tile.group));
}

/** `end` is "first" or "last". */
function trimTrack(end) {
  const { card, frame } = state;
  const done = `The track now ${end === "first" ? "starts" : "ends"} at frame ${frame}`;
  correct("trim", card, { [end]: frame }, `trimming a track at frame ${frame}`, done);
}

async function clickObject(editor, place, point) {
  const { image } = editor;
  toast("Finding the object. The first click loads the model.");
  editor.stage.ariaBusy = true;
  const boxes = await post("segment", { ...place, point }).finally(() => (editor.stage.ariaBusy = false));
  byId("toast").hidden = true;
  if (!boxes.length) toast("No object was found there. Drag a box around it.", true);
  else if (state.view === editor.view && editor.image === image) drawObject(editor, place, boxes);
}

/** A box in its surroundings, cut from the frame's picture. */
function closeUp(image, [x1, y1, x2, y2]) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const canvas = element("canvas", { width: 224, height: 224 });
  const [pen, side] = [canvas.getContext("2d"), 1.6 * Math.max((x2 - x1) * width, (y2 - y1) * height)];
  pen.scale(canvas.width / side, canvas.width / side);
  pen.translate((side - (x1 + x2) * width) / 2, (side - (y1 + y2) * height) / 2);
  pen.drawImage(image, 0, 0);
  Object.assign(pen, { strokeStyle: "#ffe14d", lineWidth: side / 80 });
  pen.strokeRect(x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height);
  return canvas;
}

/** Asks for the name of a new object, and for which of `boxes` it is. The likeliest comes first. */
function drawObject(editor, place, boxes) {
  let [box] = boxes;
  const draft = placeBox(element("div.outline.draft", { at: editor.image.src }), box);
  const dropDraft = () => {
    editor.drafts = editor.drafts.filter((other) => other !== draft);
    if (state.view === editor.view) editor.paint();
  };
  editor.drafts = [...(editor.drafts ?? []), draft];
  editor.paint();
  const choices = boxes.map((own, index) => {
    const onchange = () => placeBox(draft, (box = own));
    return element(
      "label",
      {},
      element("input", { type: "radio", name: "box", checked: !index, onchange }),
      closeUp(editor.image, own),
    );
  });
  const suggestion = editor.query.category ?? drawObject.lastName ?? editor.classes?.[0];
  let saved = false;
  askName("Name the new object", element("div.choices", {}, choices), suggestion, ({ name }) => {
    [saved, drawObject.lastName] = [true, name];
    const done = ({ track_id, first_frame, last_frame, note }) => {
      editor.query.track = track_id;
      if (editor.query.category) editor.query.category = name;
      return `Added “${name}” on frames ${first_frame} to ${last_frame}${note ? `. ${note}` : ""}`;
    };
    const what = `adding “${name}” on frame ${place.frame}`;
    send({ path: "draw", body: { ...place, box, name }, what, doing: "Tracking…", done }).then(dropDraft);
  });
  byId("naming").addEventListener("close", () => saved || dropDraft(), { once: true });
}
