const PLOT = {left: 34, right: 284, top: 20, bottom: 112};

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Lines along the frames or slices, with named `flags` and a cursor. A click calls `choose` with the nearest place. */
class Chart {
  constructor({title, along, places, lines}, flags, choose) {
    const {left, right, top, bottom} = PLOT, [first, last] = [places[0], places.at(-1)];
    const highest = Math.max(...lines.flatMap(line => line.values)) || 1;
    const x = this.x = place => left + (right - left) * (place - first) / (last - first || 1);
    const y = value => bottom - (bottom - top) * value / highest;
    const text = (words, across, down, anchor) => svgElement("text", {x: across, y: down, "text-anchor": anchor}, words);
    const curve = ({name, colour, values}) => {
      const points = values.flatMap((value, index) => value === null ? [] : `${x(places[index])},${y(value)}`).join(" ");
      return svgElement("polyline", {points, fill: "none", stroke: colour, "stroke-width": 2}, svgElement("title", {}, name));
    };
    this.along = along;
    this.cursor = svgElement("path", {d: `M0 ${top}V${bottom}`});
    this.svg = svgElement(
      "svg", {viewBox: "0 0 296 142", role: "img", "aria-label": `${title} by ${along}`},
      svgElement("path", {d: `M${left} ${top}V${bottom}H${right}`, fill: "none", stroke: "#6e7681"}),
      text(title, 0, 11, "start"),
      text(String(Number(highest.toPrecision(3))), left - 4, top + 8, "end"),
      text("0", left - 4, bottom, "end"),
      text(`${along} ${first} to ${last}`, (left + right) / 2, bottom + 27, "middle"),
      ...Object.entries(flags).flatMap(([name, place]) => [
        svgElement("path", {d: `M${x(place)} ${top}V${bottom}`, stroke: "#9da7b1", "stroke-dasharray": "3 3"}),
        text(name, x(place), bottom + 13, "middle"),
      ]),
      ...lines.map(curve),
      this.cursor,
    );
    this.svg.onclick = event => {
      const across = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse()).x;
      choose(places.reduce((best, place) => Math.abs(x(place) - across) < Math.abs(x(best) - across) ? place : best));
    };
  }

  point(place) {
    this.cursor.setAttribute("transform", `translate(${this.x(place)})`);
    this.cursor.setAttribute("stroke", "#fff");
  }
}
