// Paints a frame that Python laid out. It contains no matching logic, and needs only a canvas.

// Named, because JupyterLab's page is English, and a browser may then choose Japanese glyphs.
const CHINESE_FONTS = '"Noto Sans CJK SC", "Source Han Sans SC", "PingFang SC", "Microsoft YaHei"';
const FONTS = {
  plain: `Arial, "Liberation Sans", Arimo, Helvetica, ${CHINESE_FONTS}, sans-serif`,
  mono: `"DejaVu Sans Mono", Menlo, Consolas, "Liberation Mono", ${CHINESE_FONTS}, monospace`,
};
const DISCS_PER_PATH = 24; // faster than a path for each disc, and than one path for all
const decodedPictures = new Map(); // by content, the most recently used last

function decodePicture(key, url) {
  const image = new Image();
  const picture = decodedPictures.get(key) ?? Object.assign(image, { src: url }).decode().then(() => image);
  decodedPictures.delete(key);
  decodedPictures.set(key, picture);
  if (decodedPictures.size > 60) decodedPictures.delete(decodedPictures.keys().next().value);
  return picture;
}

// The frame's photos and maps, ready to paint. `photos` maps the names in frame.photos to URLs.
async function loadPictures(frame, photos) {
  const marks = frame.marks.filter((mark) => mark.kind === "photo" || mark.kind === "map");
  const load = async ({ name, url }) => [name ?? url, await decodePicture(name ?? url, url ?? photos[name])];
  return new Map(await Promise.all(marks.map(load)));
}

function paintText(context, mark) {
  context.font = `${mark.bold ? "bold " : ""}${mark.size}px ${mark.mono ? FONTS.mono : FONTS.plain}`;
  context.textAlign = mark.align;
  context.fillStyle = mark.color;
  const textArguments = [mark.text, mark.x, mark.y + mark.size * 0.35, mark.maxWidth];
  if (mark.halo) {
    context.save();
    Object.assign(context, { strokeStyle: mark.halo, lineWidth: 3, lineJoin: "round" });
    context.setLineDash([]);
    context.strokeText(...textArguments);
    context.restore();
  }
  context.fillText(...textArguments);
}

function paintRects(context, mark, xy) {
  for (let i = 0; i < xy.length; i += 4) {
    const box = [xy[i], xy[i + 1], xy[i + 2] - xy[i], xy[i + 3] - xy[i + 1]];
    if (mark.fill) context.fillRect(...box);
    if (mark.stroke) context.strokeRect(...box);
  }
}

function paintShapes(context, mark, xy) {
  context.strokeStyle = mark.stroke;
  context.fillStyle = mark.fill;
  context.lineWidth = mark.width;
  context.setLineDash(mark.dash);
  if (mark.kind === "rects") return paintRects(context, mark, xy);
  const step = mark.kind === "discs" ? 3 * DISCS_PER_PATH : Infinity;
  for (let start = 0; start < xy.length; start += step) paintPath(context, mark, xy.slice(start, start + step));
}

function paintPath(context, mark, xy) {
  context.beginPath();
  for (let i = 0; i < xy.length; i += mark.kind === "discs" ? 3 : 4) {
    const [x, y] = [xy[i], xy[i + 1]];
    if (mark.kind === "discs") {
      context.moveTo(x + xy[i + 2], y);
      context.arc(x, y, xy[i + 2], 0, 2 * Math.PI);
    } else {
      context.moveTo(x, y);
      context.lineTo(xy[i + 2], xy[i + 3]);
    }
  }
  if (mark.fill) context.fill();
  if (mark.stroke) context.stroke();
}

// At a high pixel ratio, copying one disc takes a third of the time of painting each. They share a
// radius. Copies snap to whole pixels, which would be visible at a low pixel ratio.
function stampDiscs(context, mark, xy, pixelRatio) {
  const half = Math.ceil((xy[2] + mark.width) * pixelRatio);
  const stamp = Object.assign(document.createElement("canvas"), { width: 2 * half, height: 2 * half });
  const stampContext = stamp.getContext("2d");
  stampContext.setTransform(pixelRatio, 0, 0, pixelRatio, half, half);
  paintShapes(stampContext, mark, [0, 0, xy[2]]);
  context.save();
  context.resetTransform();
  for (let i = 0; i < xy.length; i += 3) {
    context.drawImage(stamp, Math.round(xy[i] * pixelRatio) - half, Math.round(xy[i + 1] * pixelRatio) - half);
  }
  context.restore();
}

function paintMark(context, mark, pictures, pixelRatio) {
  if (mark.kind === "text") return paintText(context, mark);
  const xy = mark.xy.map((tenths) => tenths / 10);
  if (mark.kind === "discs" && pixelRatio > 1.2) return stampDiscs(context, mark, xy, pixelRatio);
  if (mark.kind !== "photo" && mark.kind !== "map") return paintShapes(context, mark, xy);
  context.imageSmoothingEnabled = mark.kind === "photo";
  context.drawImage(pictures.get(mark.name ?? mark.url), xy[0], xy[1], xy[2] - xy[0], xy[3] - xy[1]);
}

// Sizes the canvas to `scale` screen pixels per frame pixel, and paints it.
function paintFrame(canvas, frame, pictures, scale = 1) {
  const pixelRatio = scale * window.devicePixelRatio;
  const [width, height] = [frame.width, frame.height].map((n) => Math.round(n * pixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.style.width = `${frame.width * scale}px`;
  const context = canvas.getContext("2d");
  context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
  context.fillStyle = "white";
  context.fillRect(0, 0, frame.width + 1, frame.height + 1);
  let clip = "";
  context.save();
  for (const mark of frame.marks) {
    if (String(mark.clip ?? "") !== clip) {
      clip = String(mark.clip ?? "");
      context.restore();
      context.save();
      if (mark.clip) {
        const [x1, y1, x2, y2] = mark.clip;
        context.beginPath();
        context.rect(x1, y1, x2 - x1, y2 - y1);
        context.clip();
      }
    }
    paintMark(context, mark, pictures, pixelRatio);
  }
  context.restore();
}
