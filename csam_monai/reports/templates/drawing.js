const IGNORED = 255; // in the truth
const COLOURS = new Map(DATA.labels.map(label => [label.value, label.colour]));

/** For each value in a plane, the paths of its `edges` and its `area`, in pixels. They follow the voxels exactly. */
function trace(values, width, height) {
  const shapes = new Map();
  const shapeOf = value => shapes.get(value) ?? shapes.set(value, {edges: new Path2D(), area: new Path2D()}).get(value);
  const edge = (value, x, y, right, down) => {
    const {edges} = shapeOf(value);
    edges.moveTo(x, y);
    edges.lineTo(x + right, y + down);
  };
  for (let y = 0, index = 0; y < height; y++) {
    for (let x = 0, runStart = 0; x < width; x++, index++) {
      const value = values[index];
      if (!value) continue;
      if (y === 0 || values[index - width] !== value) edge(value, x, y, 1, 0);
      if (y === height - 1 || values[index + width] !== value) edge(value, x, y + 1, 1, 0);
      if (x === 0 || values[index - 1] !== value) {
        edge(value, x, y, 0, 1);
        runStart = x;
      }
      if (x === width - 1 || values[index + 1] !== value) {
        edge(value, x + 1, y, 0, 1);
        shapeOf(value).area.rect(runStart, y, x + 1 - runStart, 1);
      }
    }
  }
  return [...shapes].sort(([a], [b]) => a - b); // so that a shared edge always has the same colour
}

function shapesOf(preview, layer, plane) {
  const key = `${layer} ${plane}`;
  if (!preview.shapes.has(key)) preview.shapes.set(key, trace(planeOf(preview, layer, plane), ...preview.layer_size));
  return preview.shapes.get(key);
}

/** A picture on a canvas, as large as fits and in its true proportions. */
class Painter {
  constructor(canvas, sheet, tile, brightness) {
    const [room, tall] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = Math.round(room * devicePixelRatio);
    canvas.height = Math.round(tall * devicePixelRatio);
    const scale = Math.min(room / sheet.size_mm[0], tall / sheet.size_mm[1]);
    [this.width, this.height] = sheet.size_mm.map(mm => mm * scale);
    const context = this.context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate((room - this.width) / 2, (tall - this.height) / 2);
    const corner = [(tile % sheet.across) * sheet.pitch[0], Math.floor(tile / sheet.across) * sheet.pitch[1]];
    context.save();
    // Adding the picture to itself brightens it in every browser; not all of them have filters on a canvas.
    context.globalCompositeOperation = "lighter";
    for (let left = brightness; left > 0; left--) {
      context.globalAlpha = Math.min(left, 1);
      context.drawImage(sheet.picture, ...corner, ...sheet.tile, 0, 0, this.width, this.height);
    }
    context.restore();
  }

  /** `styleOf` gives a value's {colour, fill, line}: the area's opacity and the outline's width. */
  layer(preview, name, plane, styleOf) {
    const {context} = this, [columns, rows] = preview.layer_size;
    context.save();
    context.scale(this.width / columns, this.height / rows);
    context.lineCap = "square";
    for (const [value, {edges, area}] of shapesOf(preview, name, plane)) {
      const {colour, fill, line} = styleOf(value);
      context.fillStyle = context.strokeStyle = colour;
      if (fill) {
        context.globalAlpha = fill;
        context.fill(area);
      }
      if (line) {
        context.globalAlpha = 1;
        context.lineWidth = line * columns / this.width;
        context.stroke(edges);
      }
    }
    context.restore();
  }

  box([left, top, right, bottom]) {
    this.context.strokeStyle = "#e69f00";
    this.context.strokeRect(left * this.width, top * this.height, (right - left) * this.width, (bottom - top) * this.height);
  }

  /** `across` and `down` are 0, 0.5 or 1. */
  text(words, across, down, colour = "#fff") {
    const {context} = this, margin = 4;
    Object.assign(context, {font: "12px system-ui, sans-serif", fillStyle: colour, strokeStyle: "#000", lineWidth: 3, lineJoin: "round"});
    context.textAlign = ["left", "center", "right"][2 * across];
    context.textBaseline = ["top", "middle", "bottom"][2 * down];
    const at = [margin + across * (this.width - 2 * margin), margin + down * (this.height - 2 * margin)];
    context.strokeText(words, ...at);
    context.fillText(words, ...at);
  }

  sides([left, top]) {
    this.text(left, 0, 0.5, "#c9d1d9");
    this.text(top, 0.5, 0, "#c9d1d9");
  }
}
