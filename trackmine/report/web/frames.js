// The frame view: every box of a category on one frame, to correct with the mouse.

const CLICK_SLACK = 4; // pixels that the pointer may move in a click
const HANDLES = { nw: [0, 1], ne: [2, 1], sw: [0, 3], se: [2, 3], n: [1], s: [3], w: [0], e: [2] }; // the edges moved
const FILTERS = { "": "Every category", unknown: "Unknown tracks too" };

const frameAddress = (query) => `frames?${new URLSearchParams(query)}`;

function openFrame() {
  const { sequence, track_id: track, category } = state.card;
  go(frameAddress({ sequence, frame: state.frame, track, ...(category ? { category } : { show: "unknown" }) }));
}

function frameHelp() {
  const lines = {
    "Add an object": "Drag a box around it, or click on it. It is tracked both ways. Hold Shift to add inside a box.",
    "Fix a box": "Click it, then drag it or its edges.",
    "Fix a track": "Click its box, then split it, or make it start or end on this frame.",
  };
  return Object.entries(lines).map(([title, text]) =>
    element("div", {}, element("h2", {}, title), element("p.details", {}, text)),
  );
}

class FrameEditor {
  /** `query` has `sequence`, `frame` and `track`, and what to show: a `category`, `show=unknown`, or an `audit`'s classes. */
  constructor(view, classes) {
    Object.assign(this, { view, query: view.query, classes, zoomed: 1, frame: null });
    this.stage = element("div.stage", { onpointerdown: (event) => this.press(event) });
    this.window = element("div.window", {}, this.stage);
    this.bar = element("div.bar", {});
    this.slider = element("input", { type: "range", ariaLabel: "Frame of the recording" });
    this.slider.oninput = () => this.show({ frame: this.slider.value });
    this.slider.onpointerup = () => this.slider.blur();
    this.load = latestOnly(() => this.fetch());
  }

  /** `change` may also hold `step`, in frames, or `jump`, in tracks of the category. */
  show(change = {}) {
    const { step = 0, ...rest } = change;
    this.wanted = { ...this.wanted, ...rest, step: (this.wanted?.step ?? 0) + step };
    return this.load();
  }

  async fetch() {
    const { sequence, frame, category, track } = this.query;
    const fields = Object.entries({ sequence, frame, category, track, ...this.wanted }).filter(
      ([, value]) => value != null,
    );
    this.wanted = null;
    const answer = await ask("frame", Object.fromEntries(fields));
    const src = source.picture(answer, answer.frame);
    if (this.image?.getAttribute("src") !== src) this.image = await loadImage(src, `Frame ${answer.frame}`);
    this.frame = { ...answer, boxes: answer.boxes.map(({ box, card }) => ({ box, card: remember(card) })) };
    Object.assign(
      this.query,
      { sequence: answer.sequence, frame: answer.frame },
      answer.track && { track: answer.track },
    );
    if (state.view === this.view) this.paint();
  }

  shown() {
    const { category, show } = this.query;
    const wanted = this.classes ?? (category && [category]);
    return this.frame.boxes.filter(({ card }) =>
      wanted ? wanted.includes(card.category) : card.verdict !== "junk" && (card.category !== null || show),
    );
  }

  select(card) {
    if (card) this.query.track = card.track_id;
    else delete this.query.track;
    this.paint();
  }

  cycle(direction) {
    const order = this.shown().toSorted((a, b) => a.box[0] - b.box[0]);
    const at = order.findIndex(({ card }) => card === state.card);
    this.select(order.at(at < 0 ? Math.min(direction, 0) : (at + direction) % order.length)?.card);
  }

  zoom(factor) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.window;
    const ratio = clamp(this.zoomed * factor, 1, 16) / this.zoomed;
    this.stage.style.setProperty("--zoom", (this.zoomed *= ratio));
    this.window.scrollTo(
      (scrollLeft + clientWidth / 2) * ratio - clientWidth / 2,
      (scrollTop + clientHeight / 2) * ratio - clientHeight / 2,
    );
    this.stage.querySelector(".current")?.scrollIntoView({ block: "center", inline: "center" });
  }

  paint() {
    if (this.dragging || !this.frame) return;
    const { frame, aspect, first, last } = this.frame;
    const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
    const entries = this.shown().toSorted((a, b) => area(b) - area(a)); // small boxes on top, where they can be clicked
    this.stage.style.setProperty("--aspect", aspect);
    fill(
      this.stage,
      this.image,
      entries.map((entry) => this.outline(entry)),
      this.drafts?.filter((draft) => draft.at === this.image.src),
    );
    Object.assign(this.slider, { min: first, max: last });
    if (!this.slider.matches(":active")) this.slider.value = frame;
    if (!this.classes) this.paintBar(entries.length);
    readdress(this.view, frameAddress(this.query));
    state.frame = frame;
    inspect(entries.find(({ card }) => card.track_id === this.query.track)?.card ?? null);
  }

  outline(entry) {
    const { card, box } = entry;
    const current = card.track_id === this.query.track;
    const handles = current ? Object.entries(HANDLES).map(([side, edges]) => element(`i.${side}`, { edges })) : [];
    const style = `--hue: ${card.category ? colour(card.hue) : "white"}`;
    const node = element(current ? "div.outline.current" : "div.outline", { entry, style }, handles);
    if (card.category) node.append(element("span", {}, card.category));
    node.dataset.track = card.track_id;
    return placeBox(node, box);
  }

  paintBar(count) {
    if (this.bar.contains(document.activeElement)) return;
    const { sequence, frame, time, sequences } = this.frame;
    const menu = (ariaLabel, entries, value, choose) => {
      const options = entries.map(([key, text]) => element("option", { value: key, selected: key === value }, text));
      return element("select", { ariaLabel, onchange: ({ target }) => (target.blur(), choose(target.value)) }, options);
    };
    const { category, show = "" } = this.query;
    const names = content.pages.categories.filter(isCategory).map(({ key, title }) => [key, title]);
    const filter = (key) => {
      for (const name of ["category", "show"]) delete this.query[name];
      Object.assign(this.query, key && (key in FILTERS ? { show: key } : { category: findGroup(key).title }));
      this.paint();
    };
    fill(
      this.bar,
      menu(
        "Sequence",
        sequences.map((name) => [name, name]),
        sequence,
        (name) => this.show({ sequence: name, frame: 0 }),
      ),
      menu("Category", [...Object.entries(FILTERS), ...names], category ? `category:${category}` : show, filter),
      element("span.details", {}, `Frame ${frame} · ${fineClock(time)} · ${count} ${count === 1 ? "box" : "boxes"}`),
      element(
        "div.actions",
        {},
        button("Previous", "←", () => this.show({ step: -1 })),
        button("Next", "→", () => this.show({ step: 1 })),
        button("Next track", "N", () => this.show({ jump: 1 })),
      ),
    );
  }

  pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  }

  /** A drag moves the selected box or its edges, and anywhere else draws. A click selects, or else asks SAM. */
  press(down) {
    if (down.button) return;
    const [start, { sequence, frame }] = [this.pointOf(down), this.frame];
    const hit = down.shiftKey ? null : down.target.closest(".outline");
    const held = hit?.classList.contains("current") ? hit : null;
    const node = held ?? element("div.outline.draft", { at: this.image.src });
    let box = null;
    this.dragging = true;
    this.stage.setPointerCapture(down.pointerId);
    this.stage.onpointermove = (move) => {
      if (!box && Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) < CLICK_SLACK) return;
      const point = this.pointOf(move);
      box = held ? dragged(held.entry.box, down.target.edges, start, point) : ordered([...start, ...point]);
      if (!placeBox(node, box).isConnected) this.stage.append(node);
    };
    this.stage.onpointerup = this.stage.onpointercancel = ({ type }) => {
      this.dragging = this.stage.onpointermove = this.stage.onpointerup = this.stage.onpointercancel = null;
      if (type === "pointercancel") this.paint();
      else if (box && held) moveBox(held.entry.card, frame, (held.entry.box = box));
      else if (box) drawObject(this, { sequence, frame }, [box]);
      else if (hit) this.select(hit.entry.card);
      else clickObject(this, { sequence, frame }, start);
    };
  }
}

const ordered = ([x1, y1, x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

/** A box with some of its edges moved, or without `edges`, all of it. It stays within the frame. */
function dragged(box, edges, start, point) {
  const shift = (axis) => point[axis] - start[axis];
  if (!edges)
    return box.map((edge, index) => edge + clamp(shift(index % 2), -box[index % 2], 1 - box[2 + (index % 2)]));
  return ordered(box.map((edge, index) => (edges.includes(index) ? clamp(edge + shift(index % 2), 0, 1) : edge)));
}

async function framesPage(view) {
  if (!content.sequences.length) return notice("No frames", "This run has no recordings.");
  const audit = view.query.audit === undefined ? null : await auditBar(view);
  const editor = new FrameEditor(view, audit?.classes);
  await editor.show();
  Object.assign(view, { editor, sync: () => editor.show() });
  return element("div.editor", {}, audit?.bar ?? editor.bar, editor.window, !audit && editor.slider);
}
