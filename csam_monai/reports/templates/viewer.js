const CYCLE_MS = 1200, SHORTEST_FRAME_MS = 33, LONGEST_FRAME_MS = 250;
const SMALLEST_THUMBNAIL = 72, GAP = 4; // pixels
const WHEEL_STEP = 40; // a touchpad sends many small steps where a wheel sends one

/** The pictures of one case: its slices side by side, all of them in a strip, and its charts. */
class Viewer {
  preview = null;
  slice = 0;
  frame = 0;
  #entry = null;
  #charts = [];
  #isPlaying = false; // it stays so from case to case
  #timer = null;
  #wheel = 0;

  constructor() {
    for (const input of byId("tools").querySelectorAll("input")) input.oninput = () => this.#layOut();
    byId("slice").oninput = event => this.goToSlice(event.target.valueAsNumber);
    byId("frame").oninput = event => this.goToFrame(event.target.valueAsNumber);
    byId("play").onclick = () => this.play(!this.#isPlaying);
    byId("strip").onscroll = () => this.preview && this.#drawStrip();
    byId("panels").addEventListener("wheel", event => this.#onWheel(event), {passive: false});
    new ResizeObserver(() => this.#layOut()).observe(byId("stage"));
  }

  /** Resolves once the pictures are up. The last case's go at once, so that they never stand under another's name. */
  async show(entry) {
    this.#entry = entry;
    this.#start(null, "");
    if (!entry.has_preview) return this.#start(null, entry.failed ? "This case failed." : "No pictures were saved for this case.");
    let preview = null, fault = "";
    try {
      preview = await previewOf(entry);
    } catch (error) {
      fault = `No pictures: ${error.message}. Keep the folder "previews" beside this page.`;
    }
    if (this.#entry === entry) this.#start(preview, fault);
  }

  #start(preview, message) {
    this.preview = preview;
    byId("no-pictures").textContent = message;
    byId("no-pictures").hidden = !message;
    byId("position").hidden = !preview;
    byId("tools").hidden = Boolean(message);
    byId("viewer").ariaBusy = String(!preview && !message);
    for (const id of ["panels", "strip", "locators", "frame-marks"]) byId(id).replaceChildren();
    this.#addCharts();
    if (preview) {
      this.frame = Object.values(preview.marks)[0] ?? 0;
      this.slice = firstSlice(preview, this.frame);
      this.#addControls();
      this.#addCanvases();
      this.#layOut();
    }
    this.play(this.#isPlaying);
  }

  #addCharts() {
    const {preview} = this, charts = [...this.#entry.charts];
    if (preview?.slice_weights) {
      const lines = [{name: "attention", colour: "#56b4e9", values: preview.slice_weights}];
      charts.push({title: "attention", along: "slice", places: preview.slices, lines});
    }
    this.#charts = charts.map(chart => chart.along === "frame"
      ? new Chart(chart, preview?.marks ?? {}, frame => this.goToFrame(frame))
      : new Chart(chart, {}, number => this.goToSliceNumber(number)));
    byId("charts").replaceChildren(...this.#charts.map(chart => chart.svg));
  }

  #addControls() {
    const {slices, frames, marks, layers} = this.preview;
    byId("slice").max = slices.length - 1;
    byId("frame").max = frames - 1;
    byId("cine").hidden = frames < 2;
    for (const [id, layer] of [["outline", "mask"], ["fill", "mask"], ["truth", "truth"], ["uncertainty", "uncertainty"]]) {
      byId(id).parentElement.hidden = !layers[layer];
    }
    for (const [name, frame] of Object.entries(marks)) {
      byId("frame-marks").append(element("button", {value: frame, onclick: () => this.goToFrame(frame)}, name));
    }
    if (Object.keys(marks).length) byId("frame-marks").append(element("kbd", {}, "E"));
  }

  #addCanvases() {
    const {images, layers, slices, locators} = this.preview;
    this.panels = images.map(sheet => ({sheet, layer: "mask", title: sheet.title}));
    if (layers.truth && images.length === 1) {
      this.panels[0].title = "prediction";
      this.panels.push({sheet: images[0], layer: "truth", title: "truth"});
    }
    // Several images leave the truth no room of its own. This is a default, which the reviewer's choice outlasts.
    byId("truth").defaultChecked = images.length > 1;
    for (const panel of this.panels) {
      panel.canvas = element("canvas", {role: "img", ariaLabel: panel.title});
      byId("panels").append(panel.canvas);
    }
    byId("strip").append(...slices.map((_, slice) => element("canvas", {onclick: () => this.#onThumbnail(slice)})));
    byId("locators").append(...locators.map(sheet => element("canvas", {role: "img", ariaLabel: sheet.title})));
  }

  #onThumbnail(slice) {
    byId("grid").checked = false;
    this.slice = slice;
    this.#layOut();
  }

  #onWheel(event) {
    if (!this.preview || event.ctrlKey) return;
    event.preventDefault();
    this.#wheel += event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : WHEEL_STEP * event.deltaY;
    if (Math.abs(this.#wheel) < WHEEL_STEP) return;
    this.goToSlice(this.slice + Math.sign(this.#wheel));
    this.#wheel = 0;
  }

  goToSlice(slice) {
    if (!this.preview) return;
    this.slice = Math.max(0, Math.min(slice, this.preview.slices.length - 1));
    this.#drawSlice();
    setCurrent(byId("strip"), byId("strip").children[this.slice]);
  }

  goToSliceNumber(number) {
    if (this.preview?.slices.includes(number)) this.goToSlice(this.preview.slices.indexOf(number));
  }

  goToFrame(frame) {
    this.play(false);
    this.#showFrame(frame);
  }

  goToNextMark() {
    const frames = Object.values(this.preview?.marks ?? {});
    if (frames.length) this.goToFrame(frames[(frames.indexOf(this.frame) + 1) % frames.length]);
  }

  #showFrame(frame) {
    if (!this.preview) return;
    this.frame = (frame + this.preview.frames) % this.preview.frames;
    this.#drawSlice();
    this.#drawStrip();
  }

  play(isPlaying) {
    this.#isPlaying = isPlaying;
    byId("play").firstChild.textContent = isPlaying ? "Pause" : "Play";
    clearInterval(this.#timer);
    if (isPlaying && this.preview?.frames > 1) {
      const interval = Math.min(Math.max(CYCLE_MS / this.preview.frames, SHORTEST_FRAME_MS), LONGEST_FRAME_MS);
      this.#timer = setInterval(() => this.#showFrame(this.frame + 1), interval);
    }
  }

  /** Make the strip's pictures as large as lets all of them be seen at once. */
  #layOut() {
    if (!this.preview) return;
    byId("panels").hidden = byId("grid").checked;
    const strip = byId("strip"), count = this.preview.slices.length, [wide, tall] = this.preview.images[0].size_mm;
    byId("panels").style.maxHeight = `${byId("stage").clientWidth / this.panels.length * tall / wide}px`;
    let width = SMALLEST_THUMBNAIL * (byId("grid").checked ? 2 : 1);
    for (let across = 1; across <= count; across++) {
      const widest = strip.clientWidth / across - GAP, tallest = strip.clientHeight / Math.ceil(count / across) - GAP;
      width = Math.max(width, Math.floor(Math.min(widest, tallest * wide / tall)));
    }
    strip.style.setProperty("--width", `${width}px`);
    strip.style.setProperty("--height", `${Math.floor(width * tall / wide)}px`);
    this.goToSlice(this.slice);
    this.#drawStrip();
  }

  #paint(canvas, {sheet, layer}, slice, lineWidth) {
    const {preview} = this, plane = this.frame * preview.slices.length + slice, isOn = id => byId(id).checked;
    const painter = new Painter(canvas, sheet, plane % sheet.tiles, byId("brightness").valueAsNumber);
    if (!preview.layers[layer]) return painter;
    if (layer === "mask" && preview.layers.uncertainty && isOn("uncertainty")) {
      painter.layer(preview, "uncertainty", plane, level => ({colour: "#ff3b30", fill: level / 255}));
    }
    const fill = isOn("fill") ? 0.3 : 0, line = isOn("outline") ? lineWidth : 0;
    painter.layer(preview, layer, plane, value => layer === "truth" && value === IGNORED
      ? {colour: "#808080", fill: line && 0.4}
      : {colour: COLOURS.get(value) ?? "#fff", fill, line});
    if (layer === "mask" && preview.layers.truth && isOn("truth")) {
      painter.layer(preview, "truth", plane, value => ({colour: "#fff", line: value === IGNORED ? 0 : 1}));
    }
    return painter;
  }

  #drawSlice() {
    const {preview, slice, frame} = this, number = preview.slices[slice];
    const markNames = Object.keys(preview.marks).filter(name => preview.marks[name] === frame).join(", ");
    for (const panel of byId("panels").hidden ? [] : this.panels) {
      const painter = this.#paint(panel.canvas, panel, slice, 1.5);
      painter.text(panel.title, 0, 1);
      painter.text(preview.key_slices.includes(number) ? "key slice" : markNames, 1, 0, "#f0b429");
      painter.sides(panel.sheet.sides);
    }
    preview.locators.forEach((sheet, place) => {
      const painter = new Painter(byId("locators").children[place], sheet, slice % sheet.tiles, byId("brightness").valueAsNumber);
      painter.box(sheet.box);
      painter.text(sheet.title, 0, 1);
      painter.sides(sheet.sides);
    });
    byId("slice").value = slice;
    byId("frame").value = frame;
    byId("slice-number").value = number;
    byId("frame-number").value = frame;
    for (const button of byId("frame-marks").querySelectorAll("button")) button.ariaPressed = String(Number(button.value) === frame);
    for (const chart of this.#charts) chart.point(chart.along === "frame" ? frame : number);
  }

  #drawStrip() {
    const strip = byId("strip"), {scrollTop, clientHeight} = strip, {slices, key_slices} = this.preview;
    const isSeen = canvas => canvas.offsetTop + canvas.offsetHeight >= scrollTop && canvas.offsetTop <= scrollTop + clientHeight;
    for (const [slice, canvas] of [...[...strip.children].entries()].filter(([, canvas]) => isSeen(canvas))) {
      const painter = this.#paint(canvas, this.panels[0], slice, 1);
      painter.text(String(slices[slice]), 0, 0);
      if (key_slices.includes(slices[slice])) painter.text("key", 1, 0, "#f0b429");
    }
  }
}
