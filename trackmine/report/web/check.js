// Checking a detector: training and autolabelling, its least certain findings, and precision and recall.

const namedClasses = () => content.pages.categories.filter((group) => group.named).map((group) => group.title);
const quoted = (names) => names.map((name) => `“${name}”`).join(", ");

/** The job's progress is in the header on every page, and in full on Check. */
function paintProgress() {
  const { job, search } = content.progress;
  const running = job?.state === "running";
  const brief =
    search ?? (running && (job.total ? `${job.stage} ${Math.floor((100 * job.done) / job.total)}%` : "Starting"));
  if (byId("working")) fill(byId("working"), brief);
  if (paintProgress.wasRunning && !running) {
    toast(
      { done: "Autolabelling is done: see Check.", failed: "Autolabelling failed: see Check." }[job?.state] ??
        "Stopped",
      job?.state === "failed",
    );
  }
  paintProgress.wasRunning = running;
  if (!byId("job") || byId("job").painted === JSON.stringify(job)) return;
  byId("job").painted = JSON.stringify(job);
  byId("job-start").hidden = running;
  byId("job-stop").hidden = !running;
  const outcome = { running: job?.stage ?? "Starting", done: "Done", failed: "Failed", stopped: "Stopped" }[job?.state];
  fill(
    byId("job"),
    job && element("p", {}, element("b", {}, outcome), " ", element("code", {}, job.command)),
    running && element("progress", job.total ? { max: job.total, value: job.done } : {}),
    job?.lines.length > 0 && element("pre", {}, job.lines.join("\n")),
  );
}

function trainingPanel() {
  const model = element("input", { placeholder: "Or a model's folder", ariaLabel: "Model to autolabel with" });
  const start = async () => {
    await saving.queue;
    await post("autolabel", { model: model.value.trim() || null });
    await follow();
  };
  const classes = namedClasses();
  return panel(
    "1. Train and autolabel",
    lead(
      classes.length
        ? `Trains a detector for ${quoted(classes)}, and finds them in all of the footage. You can go on reviewing.`
        : "Name some tracks first, or draw one object under Frames.",
    ),
    element(
      "div.actions",
      {},
      Object.assign(button("Train and autolabel", "", start), { id: "job-start", className: "primary" }),
      Object.assign(
        button("Stop", "", () => post("stop").then(follow)),
        { id: "job-stop", hidden: true },
      ),
      model,
    ),
    element("div", { id: "job" }),
  );
}

function findingsPanel() {
  const [group] = content.pages.check;
  const open = () => go(groupAddress("check", "findings"));
  return panel(
    "2. Review the findings",
    lead("The least certain come first. What you accept and reject teaches the next round."),
    group ? button(`Review ${counted(group.size, "finding")}`, "", open) : element("p", {}, "No findings are waiting."),
  );
}

function scoreTable(scores) {
  const share = (rate) => {
    if (!rate) return "no boxes";
    const [value, low, high] = [rate.value, rate.low, rate.high].map((part) => Math.round(100 * part));
    return `${value}% (${low} to ${high})`;
  };
  const rows = scores.map(({ of, category, precision, recall, objects }) => [
    of,
    category,
    share(precision),
    share(recall),
    figure(objects),
  ]);
  return table(["Boxes of", "Category", "Precision", "Recall", "Objects"], rows);
}

const auditAddress = (audit, index) => {
  const { sequence, frame } = audit.frames[index];
  return frameAddress({ audit: index, sequence, frame });
};

function auditPanel(audit) {
  const names = content.pages.categories.filter(isCategory).map(({ title }) => [[title], title]);
  const choices = [...(namedClasses().length > 1 ? [[namedClasses(), "All named classes"]] : []), ...names];
  const menu = element(
    "select",
    { id: "audit-classes", ariaLabel: "Categories to check" },
    choices.map(([, text]) => element("option", {}, text)),
  );
  const start = async () => {
    await saving.queue;
    go(auditAddress(await post("audit", { classes: choices[menu.selectedIndex][0] }), 0));
  };
  const next = audit?.frames.findIndex(({ confirmed }) => !confirmed) ?? -1;
  const confirmed = audit?.frames.filter((frame) => frame.confirmed).length;
  const scores = element("div", { id: "scores" }, confirmed > 0 && scoreTable(audit.scores));
  const model = element("input", {
    placeholder: "A model's folder, or oracle",
    ariaLabel: "Model to score",
    value: audit?.model ?? "",
  });
  const scoreModel = button("Score the model", "", async () => {
    scoreModel.disabled = true;
    const own = await post("score", { model: model.value.trim() }).finally(() => (scoreModel.disabled = false));
    fill(scores, scoreTable([...audit.scores, ...own]));
  });
  const summary = `${confirmed} of ${audit?.frames.length} frames confirmed. The labels are scored as they were before you corrected them, at IoU 0.5, with 95% intervals.`;
  return panel(
    "3. Measure precision and recall",
    lead(audit ? summary : "Confirm or correct the boxes on twenty frames, drawn at random from all of the footage."),
    scores,
    confirmed > 0 && element("div.actions", {}, scoreModel, model),
    element(
      "div.actions",
      {},
      next >= 0 &&
        Object.assign(
          button("Continue", "", () => go(auditAddress(audit, next))),
          { className: "primary" },
        ),
      choices.length > 0 && [button(audit ? "Sample again" : "Sample 20 frames", "", start), menu],
    ),
  );
}

async function checkPage(view) {
  const parts = { training: trainingPanel(), findings: findingsPanel(), audit: auditPanel(await ask("audit")) };
  view.sync = () => {
    const fresh = findingsPanel();
    parts.findings.replaceWith(fresh);
    parts.findings = fresh;
    const menu = byId("audit-classes");
    if (!menu && content.pages.categories.some(isCategory)) render(true); // the first has appeared
  };
  return element("div.facts.check", {}, Object.values(parts));
}

/** The frame view's bar on a sampled frame. What is confirmed is the boxes that it shows. */
async function auditBar(view) {
  const [audit, index] = [await ask("audit"), Number(view.query.audit)];
  if (!audit?.frames[index]) throw new Error("There is no such sampled frame. Go to Check.");
  const { sequence, frame, confirmed } = audit.frames[index];
  Object.assign(view.query, { sequence, frame });
  view.turn = (step) => audit.frames[index + step] && go(auditAddress(audit, index + step), true);
  view.confirm = async () => {
    await saving.queue;
    if (saving.lost.length) return toast("Retry or discard the edits that were not saved first.", true);
    if (view.editor.frame.frame !== frame) {
      toast("This is the sampled frame. Confirm it when its boxes are right.");
      return view.editor.show({ frame });
    }
    const boxes = view.editor.shown().map(({ card, box }) => ({ category: card.category, box }));
    const now = await post("confirm", { audit: audit.id, index, boxes });
    const next = now.frames.findIndex((each) => !each.confirmed);
    if (state.view === view) await go(next < 0 ? "check" : auditAddress(now, next), true);
  };
  const bar = element(
    "div.bar",
    {},
    element("h2", {}, `Frame ${index + 1} of ${audit.frames.length}${confirmed ? ", confirmed" : ""}`),
    element("span.details", {}, `Give every ${quoted(audit.classes)} one right box, and nothing else.`),
    element("div.actions", {}, Object.assign(button("Confirm", "Enter", view.confirm), { className: "primary" })),
  );
  return { bar, classes: audit.classes };
}
