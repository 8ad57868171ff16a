/** The reviewer's marks. Each case has an item of its own in the browser's storage, so two tabs lose nothing. */
class Marks extends EventTarget {
  #known = new Map();

  constructor() {
    super();
    addEventListener("storage", () => {
      this.#known.clear();
      this.dispatchEvent(new Event("change"));
    });
  }

  of(entry) {
    if (!this.#known.has(entry)) {
      const stored = this.#withStorage(storage => JSON.parse(storage.getItem(`csam_monai:${entry.key}`)));
      this.#known.set(entry, {mark: "", note: "", ...stored});
    }
    return this.#known.get(entry);
  }

  set(entry, changes) {
    const review = {...this.of(entry), ...changes};
    this.#known.set(entry, review);
    this.#withStorage(storage => storage.setItem(`csam_monai:${entry.key}`, JSON.stringify(review)));
    if ("mark" in changes) this.dispatchEvent(new Event("change"));
  }

  /** A study's numbers rest on all of its cases. */
  ofStudy(entry) {
    const given = STUDIES.get(studyOf(entry)).map(member => this.of(member).mark);
    if (given.includes("rejected")) return "rejected";
    return given.every(mark => mark === "accepted") ? "accepted" : "";
  }

  #withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      byId("storage-fault").hidden = false;
    }
  }

  /** As in the other tables, what a spreadsheet would run as a formula gets a leading apostrophe. */
  csv() {
    const quoted = text => `"${text.replace(/^(?='*[=+\-@\t\r\n])/, "'").replaceAll('"', '""')}"`;
    const rows = [...DATA.cases]
      .sort((a, b) => byName(a.id, b.id))
      .map(entry => [entry.id, entry.patient, entry.visit, this.of(entry).mark, this.of(entry).note]);
    return [["id", "patient", "visit", "mark", "note"], ...rows].map(row => `${row.map(quoted).join(",")}\r\n`).join("");
  }

  save() {
    const byteOrderMark = "\ufeff"; // without it, Excel misreads letters outside ASCII
    const href = URL.createObjectURL(new Blob([byteOrderMark, this.csv()], {type: "text/csv"}));
    element("a", {href, download: "review.csv"}).click();
  }
}

const marks = new Marks();
