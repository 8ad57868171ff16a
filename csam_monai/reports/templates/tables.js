const ROWS_AT_ONCE = 60; // more are added as the table scrolls, so a large cohort opens as fast as a small one

const cellOf = (listing, row, name) => row[listing.columns.findIndex(column => column.name === name)] ?? "";

/** A table that sorts and searches. `markOf` gives a case's mark, and `open` is called with a clicked row's case. */
class Table {
  #sorting = null;
  #rows = [];

  constructor(listing, markOf, open) {
    Object.assign(this, {listing, markOf, open});
    const section = byId(listing.name);
    this.search = section.querySelector("[type=search]");
    this.everyColumn = section.querySelector("[type=checkbox]");
    this.count = section.querySelector(".count");
    this.scroller = section.querySelector(".scroll");
    this.table = section.querySelector("table");
    this.everyColumn.parentElement.hidden = listing.columns.every(column => column.is_main);
    this.search.oninput = this.everyColumn.onchange = () => this.#show();
    this.scroller.onscroll = () => {
      const {scrollTop, scrollHeight, clientHeight} = this.scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.#addRows(ROWS_AT_ONCE);
    };
    addEventListener("beforeprint", () => this.#addRows(Infinity));
    marks.addEventListener("change", () => this.#showMarks());
    this.#show();
  }

  #caseOf(row) {
    return CASES.get(cellOf(this.listing, row, "id"));
  }

  #show() {
    const wanted = this.search.value.toLowerCase();
    this.#rows = this.listing.rows.filter(row => row.some(text => text.toLowerCase().includes(wanted)));
    if (this.#sorting) {
      const {place, sign} = this.#sorting;
      const compare = this.listing.columns[place].is_number ? (a, b) => a - b : byName;
      const emptyLast = (a, b) => (a === "") - (b === "");
      this.#rows.sort((a, b) => emptyLast(a[place], b[place]) || sign * compare(a[place], b[place]));
    }
    this.shown = [...this.listing.columns.entries()].filter(([, column]) => column.is_main || this.everyColumn.checked);
    this.table.tHead.replaceChildren(element("tr", {}, ...this.shown.map(pair => this.#heading(...pair))));
    this.table.tBodies[0].replaceChildren();
    this.scroller.scrollTop = 0;
    this.#addRows(ROWS_AT_ONCE);
    const total = this.listing.rows.length;
    this.count.textContent = wanted ? `${this.#rows.length} of ${total} rows` : `${total} row${total === 1 ? "" : "s"}`;
  }

  #heading(place, column) {
    const sign = this.#sorting?.place === place ? this.#sorting.sign : 0;
    const onclick = () => {
      this.#sorting = {place, sign: sign === 1 ? -1 : 1};
      this.#show();
    };
    const button = element("button", {onclick, title: `Sort by ${column.name}`}, column.heading);
    const heading = element("th", {className: column.is_number ? "" : "text"}, button);
    if (sign) heading.setAttribute("aria-sort", sign === 1 ? "ascending" : "descending");
    return heading;
  }

  #addRows(count) {
    const body = this.table.tBodies[0];
    for (const row of this.#rows.slice(body.rows.length, body.rows.length + count)) {
      const cells = this.shown.map(([place, column]) =>
        element("td", column.is_number ? {} : {className: "text", title: row[place]}, row[place]));
      const isWarned = cellOf(this.listing, row, "warnings") || cellOf(this.listing, row, "error");
      const onclick = () => this.#caseOf(row) && this.open(this.#caseOf(row), this.listing, row);
      body.append(element("tr", {onclick, className: isWarned ? "warned" : ""}, ...cells));
    }
    this.#showMarks();
  }

  #showMarks() {
    [...this.table.tBodies[0].rows].forEach((line, place) => {
      const entry = this.#caseOf(this.#rows[place]);
      showMark(line.cells[0], entry ? this.markOf(entry) : "");
    });
  }
}

function showMark(target, mark) {
  if ((target.dataset.mark ?? "") !== mark) target.dataset.mark = mark;
}
