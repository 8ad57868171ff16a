const PREVIEWS_KEPT = 4;
const previews = new Map();

/** Each preview.js calls this. */
function receivePreview(description) {
  document.currentScript.description = description;
}

function loaded(target) {
  return new Promise((resolve, reject) => {
    target.onload = () => resolve(target);
    target.onerror = () => reject(new Error(`${target.getAttribute("src")} could not be read`));
  });
}

async function inflated(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function readPreview(entry) {
  const folder = `previews/${entry.id.split("/").map(encodeURIComponent).join("/")}/`;
  const script = element("script", {src: `${folder}preview.js`});
  document.head.append(script);
  await loaded(script).finally(() => script.remove());
  const preview = {frames: 1, marks: {}, layers: {}, key_slices: [], ...script.description, shapes: new Map()};
  await Promise.all([
    ...[...preview.images, ...preview.locators].map(async sheet => {
      sheet.picture = await loaded(element("img", {src: folder + sheet.file}));
    }),
    ...Object.entries(preview.layers).map(async ([name, text]) => {
      preview.layers[name] = await inflated(text);
    }),
  ]);
  return preview;
}

function previewOf(entry) {
  const preview = previews.get(entry) ?? readPreview(entry);
  previews.delete(entry);
  previews.set(entry, preview);
  if (previews.size > PREVIEWS_KEPT) previews.delete(previews.keys().next().value);
  return preview;
}

/** One plane of a layer. Planes are numbered with slices varying fastest, then frames. */
function planeOf(preview, layer, plane) {
  const area = preview.layer_size[0] * preview.layer_size[1];
  return preview.layers[layer].subarray(plane * area, (plane + 1) * area);
}

/** The slice to open at: the first key slice, the most wrong one, or the one with the most mask. */
function firstSlice(preview, frame) {
  if (preview.key_slices.length) return preview.slices.indexOf(preview.key_slices[0]);
  let best = {slice: preview.slices.length >> 1, wrong: 0, area: 0};
  for (let slice = 0; preview.layers.mask && slice < preview.slices.length; slice++) {
    const plane = frame * preview.slices.length + slice;
    const mask = planeOf(preview, "mask", plane), truth = preview.layers.truth ? planeOf(preview, "truth", plane) : mask;
    let wrong = 0, area = 0;
    for (let index = 0; index < mask.length; index++) {
      if (mask[index]) area++;
      if (mask[index] !== truth[index] && truth[index] !== IGNORED) wrong++;
    }
    if (wrong > best.wrong || (wrong === best.wrong && area > best.area)) best = {slice, wrong, area};
  }
  return best.slice;
}
