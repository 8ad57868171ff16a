const FILTERS = {
  all: () => true,
  flagged: entry => entry.failed || entry.reasons,
  unmarked: entry => !marks.of(entry).mark,
  accepted: entry => marks.of(entry).mark === "accepted",
  rejected: entry => marks.of(entry).mark === "rejected",
};
const MOST_RELATED = 12;
const NOT_FACTS = ["id", "warnings", "error"]; // they stand above the pictures

const rowsByCase = listing => grouped(listing.rows, row => cellOf(listing, row, "id"));

/** A row's filled cells as a table of names and values. An expert's value stands beside the model's. */
function factsTable(listing, row, isWanted) {
  const truthOf = column => cellOf(listing, row, `true_${column.name}`);
  const facts = listing.columns
    .map((column, place) => ({column, text: row[place]}))
    .filter(({column, text}) => (text || truthOf(column)) && !NOT_FACTS.includes(column.name) && isWanted(column));
  const hasTruth = facts.some(({column}) => truthOf(column));
  const line = (tag, texts) => element("tr", {}, ...texts.slice(0, hasTruth ? 3 : 2).map(text => element(tag, {}, text)));
  const lines = facts.map(({column, text}) => line("td", [column.heading, text, truthOf(column)]));
  return element("table", {}, ...(hasTruth ? [line("th", ["", "model", "truth"])] : []), ...lines);
}

/** Going through the cases: the queue, the open case's numbers, its mark, and the keys. */
class Review {
  viewer = new Viewer();
  entry = null;
  queue = [];
  #buttons = new Map();
  #ownRows = rowsByCase(DATA.table);
  #cohortRows = DATA.cohort && rowsByCase(DATA.cohort);
  #detailRows = new Map(DATA.details.map(listing => [listing, rowsByCase(listing)]));
  #showsEveryFact = false;

  constructor() {
    for (const entry of DATA.cases) {
      const flag = element("span", {className: entry.failed ? "failed" : "flag"}, entry.failed ? "failed" : entry.reasons && "⚠");
      const parts = [element("span", {className: "name"}, entry.id), flag, element("span", {className: "muted"}, entry.rank)];
      this.#buttons.set(entry, element("button", {title: entry.id, tabIndex: -1, onclick: () => this.open(entry)}, ...parts));
    }
    const byKey = new Map(DATA.cases.map(entry => [entry.key, entry]));
    this.toLookAt = [...byId("to-look-at").querySelectorAll("button")].map(button => [byKey.get(button.dataset.key), button]);
    for (const [entry, button] of this.toLookAt) button.onclick = () => this.visit(entry);
    byId("find").oninput = () => this.#choose();
    byId("show").onchange = byId("order").onchange = () => {
      this.#choose();
      byId("viewer").focus({preventScroll: true});
    };
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    byId("accepted").onclick = () => this.mark("accepted");
    byId("rejected").onclick = () => this.mark("rejected");
    byId("unmark").onclick = () => marks.set(this.entry, {mark: ""});
    byId("note").oninput = event => marks.set(this.entry, {note: event.target.value});
    byId("save").onclick = () => marks.save();
    marks.addEventListener("change", () => this.#showMarks());
    addEventListener("keydown", event => this.#onKey(event));
    addEventListener("hashchange", () => this.#linked() && this.visit(this.#linked()));
    this.#fillQueue();
    this.open(this.#linked() ?? DATA.cases.find(entry => !entry.failed) ?? DATA.cases[0], false);
    if (this.#linked()) byId("viewer").scrollIntoView();
  }

  #linked() {
    return CASES.get(new URLSearchParams(location.hash.slice(1)).get("case"));
  }

  /** The queue changes only when the reviewer asks, so that marking a case does not move the others. */
  #fillQueue() {
    const wanted = byId("find").value.toLowerCase();
    const matches = entry => [entry.id, entry.patient, entry.reasons].some(text => text.toLowerCase().includes(wanted));
    this.queue = DATA.cases.filter(FILTERS[byId("show").value]).filter(matches);
    if (byId("order").value === "id") this.queue.sort((a, b) => byName(a.id, b.id));
    byId("queue-list").replaceChildren(...this.queue.map(entry => this.#buttons.get(entry)));
  }

  #choose() {
    this.#fillQueue();
    this.open(this.queue[0] ?? this.entry);
  }

  /** Open a case from elsewhere on the page; a `row` with a voxel's indices opens at its slice. */
  async visit(entry, listing, row) {
    byId("viewer").scrollIntoView();
    byId("viewer").focus({preventScroll: true});
    await this.open(entry);
    if (row && this.entry === entry) this.#goToVoxel(listing, row);
  }

  #goToVoxel(listing, row) {
    const index = cellOf(listing, row, ["i", "j", "k"][this.viewer.preview?.slice_axis]);
    if (index && DATA.details.includes(listing)) this.viewer.goToSliceNumber(Math.round(Number(index)));
  }

  async open(entry, isLinked = true) {
    this.entry = entry;
    const place = this.queue.indexOf(entry);
    byId("case-id").textContent = entry.id;
    byId("place").textContent = place < 0 ? "not among the cases listed" : `${place + 1} of ${this.queue.length}`;
    byId("reasons").textContent = entry.reasons;
    byId("reasons").hidden = !entry.reasons;
    setCurrent(byId("queue-list"), place < 0 ? null : this.#buttons.get(entry));
    this.#showFacts();
    this.#showMarks();
    const shown = this.viewer.show(entry);
    if (isLinked) history.replaceState(null, "", `#${new URLSearchParams({case: entry.id})}`);
    await shown;
    const next = this.queue[place + 1];
    if (this.entry === entry && next?.has_preview) previewOf(next).catch(() => {}); // a fault is told when it is opened
  }

  step(by) {
    const next = this.queue[this.queue.indexOf(this.entry) + by];
    if (next) this.open(next);
  }

  /** Nothing is marked while its pictures are still on their way. */
  mark(mark) {
    if (byId("viewer").ariaBusy === "true") return;
    marks.set(this.entry, {mark});
    this.step(1);
  }

  #showFacts() {
    const {entry} = this, study = STUDIES.get(studyOf(entry)), [row] = this.#ownRows.get(entry.id);
    const others = study.filter(other => other !== entry);
    const links = others.slice(0, MOST_RELATED).map(other => element("button", {onclick: () => this.open(other)}, other.id));
    byId("related").replaceChildren(...(links.length ? [element("span", {className: "muted"}, "Same study:"), ...links] : []));

    const cohortRow = [entry, ...others].flatMap(member => this.#cohortRows?.get(member.id) ?? [])[0];
    const isMeasure = column => column.is_main && !["patient", "visit", "review_score"].includes(column.name);
    const parts = cohortRow ? [factsTable(DATA.cohort, cohortRow, isMeasure)] : [];
    parts.push(factsTable(DATA.table, row, column => column.is_main));
    for (const [listing, rows] of this.#detailRows) {
      for (const detail of rows.get(entry.id) ?? []) {
        const table = factsTable(listing, detail, column => !["i", "j", "k"].includes(column.name));
        parts.push(Object.assign(table, {className: "finding", title: "Go to its slice", onclick: () => this.#goToVoxel(listing, detail)}));
      }
    }
    const ontoggle = event => this.#showsEveryFact = event.target.open;
    const rest = factsTable(DATA.table, row, column => !column.is_main && !column.name.startsWith("true_"));
    parts.push(element("details", {open: this.#showsEveryFact, ontoggle}, element("summary", {}, "Other columns"), rest));
    byId("facts").replaceChildren(...parts);
  }

  #showMarks() {
    for (const [entry, button] of [...this.#buttons, ...this.toLookAt]) showMark(button, marks.of(entry).mark);
    const {mark, note} = marks.of(this.entry);
    for (const id of ["accepted", "rejected"]) byId(id).ariaPressed = String(mark === id);
    if (byId("note").value !== note) byId("note").value = note;
    const count = name => DATA.cases.filter(FILTERS[name]).length;
    byId("progress").textContent = `${count("accepted")} accepted, ${count("rejected")} rejected, ${count("unmarked")} left`;
  }

  /** The keys are the viewer's while it covers the middle of the window, and the page's otherwise. */
  #onKey(event) {
    const {viewer} = this, {top, bottom} = byId("viewer").getBoundingClientRect();
    if (event.ctrlKey || event.metaKey || event.altKey || top > innerHeight / 2 || bottom < innerHeight / 2) return;
    if (event.target.matches("textarea, select, [type=search]")) {
      if (event.key === "Escape") byId("viewer").focus({preventScroll: true});
      return;
    }
    const press = id => () => byId(id).click();
    const once = action => () => event.repeat || action(); // a key held down must not mark cases unseen
    const action = {
      n: press("next"), p: press("previous"),
      a: once(press("accepted")), r: once(press("rejected")), x: press("unmark"), c: () => byId("note").focus(),
      o: press("outline"), f: press("fill"), t: press("truth"), u: press("uncertainty"), g: press("grid"),
      arrowup: () => viewer.goToSlice(viewer.slice - 1), arrowdown: () => viewer.goToSlice(viewer.slice + 1),
      arrowleft: () => viewer.goToFrame(viewer.frame - 1), arrowright: () => viewer.goToFrame(viewer.frame + 1),
      " ": press("play"), e: () => viewer.goToNextMark(),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    byId("viewer").focus({preventScroll: true}); // else Space would also press the button that was last clicked
    action();
  }
}

const review = new Review();
const visit = (...clicked) => review.visit(...clicked);
for (const listing of [DATA.table, ...DATA.details]) new Table(listing, entry => marks.of(entry).mark, visit);
if (DATA.cohort) new Table(DATA.cohort, entry => marks.ofStudy(entry), visit);
