// Displays Python's frames with paint.js, and sends pointer and keyboard events to Python.
// It contains no matching logic.

const REPLY_TIMEOUT_MS = 2500; // without a reply, the figure shows that it is disconnected
const IDLE_DELAY_MS = 200; // without a new frame, a deferred explanation is requested
const DOUBLE_CLICK_MS = 350;
const IME_KEY_CODE = 229; // of a keydown that an input method handles, even before isComposing is set
const COALESCED_KINDS = ["hover", "drag", "pan", "viewport", "ping"];
const STYLE = `
  .anchorviz { min-width: 0; position: relative; color: var(--jp-content-font-color1, inherit); }
  .anchorviz .figure { padding: 4px; }
  .anchorviz canvas { display: block; max-width: 100%; box-shadow: 0 0 0 4px white; touch-action: manipulation; }
  .anchorviz .footer { min-height: 42px; padding-top: 3px; font-size: 15px; line-height: 20px; display: flow-root; }
  .anchorviz .caption { white-space: pre-wrap; overflow-wrap: anywhere; margin-right: 0.5em; }
  .anchorviz .failed { color: var(--jp-error-color1, #c00); }
  .anchorviz .hint { font-size: 13px; opacity: 0.75; }
  .anchorviz .toolbar { float: right; margin-left: 8px; }
  .anchorviz button { min-width: 30px; height: 28px; margin-left: 3px; font-size: 14px; cursor: pointer;
    color: inherit; background: none; border: 1px solid #8888; border-radius: 3px; }
  @media (pointer: coarse) { .anchorviz button { min-width: 44px; height: 44px; } }
  .anchorviz .screen-reader { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
  .anchorviz .floating-caption { position: absolute; left: 0; right: 0; padding: 4px 8px; font-size: 15px;
    line-height: 20px; white-space: pre-wrap; overflow-wrap: anywhere; pointer-events: none;
    color: #1c2026; background: white; border: 1px solid #1c2026; border-radius: 3px; }
  .anchorviz .alert { position: absolute; top: 28px; left: 12px; max-width: 80%; padding: 8px 12px;
    font-size: 15px; color: #1c2026; background: #ffdf3d; border-radius: 3px; z-index: 1; }
  .anchorviz .alert:not([hidden]) ~ div { opacity: 0.35; }
  .anchorviz-live:fullscreen { padding: 12px 24px; box-sizing: border-box; overflow: auto;
    background: var(--jp-layout-color0, white); }
  .anchorviz-live:fullscreen > :first-child, .anchorviz-live:fullscreen .footer { zoom: var(--scale, 1); }
  .anchorviz-live:fullscreen > * { flex: none; }`;

function appendElement(parent, tag, className, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }, properties));
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // screen readers announce every write
}

// Returns send(message). One message is in flight; queued ones of one kind coalesce to the newest.
function createSender(model, showAlert) {
  const { disconnected, working } = model.get("texts");
  const queue = [];
  let inFlight = false;
  let timer;
  let timeoutText = disconnected;
  function handleTimeout() {
    [inFlight, timer] = [false, undefined]; // the message may be lost, so the next does not wait for it
    showAlert(timeoutText);
  }
  function sendNext() {
    inFlight = queue.length > 0;
    try {
      if (inFlight) model.send(queue.shift());
    } catch {
      timeoutText = disconnected; // the comm is closed
      handleTimeout();
    }
  }
  model.on("msg:custom", (reply) => {
    if (reply.working !== undefined) return (timeoutText = reply.working ? working : disconnected);
    clearTimeout(timer);
    timer = undefined;
    showAlert("");
    sendNext();
  });
  return (message) => {
    const last = queue.at(-1);
    if (last?.kind === message.kind && COALESCED_KINDS.includes(message.kind)) {
      if (message.kind === "pan") message.shift = message.shift.map((n, axis) => n + last.shift[axis]);
      queue.pop();
    }
    queue.push(message);
    if (message.kind !== "viewport") timer ??= setTimeout(handleTimeout, REPLY_TIMEOUT_MS);
    if (!inFlight) sendNext();
  };
}

const hasHandle = (frame, index) => frame.dragBoxes.length <= 8 || frame.selectedBox === index;

// Returns a resize handle within `tolerance` pixels, else the smallest box under the pointer.
function findDragTarget(frame, [x, y], tolerance) {
  const [left, top, right, bottom] = frame.dragClip;
  if (x < left || y < top || x > right || y > bottom) return undefined;
  const targets = frame.dragBoxes.flatMap(([x1, y1, x2, y2], index) => {
    const inset = Math.min(tolerance, (x2 - x1) / 3, (y2 - y1) / 3);
    const nearCorner = x > x2 - inset && x < x2 + tolerance && y > y2 - inset && y < y2 + tolerance;
    const corner = nearCorner && hasHandle(frame, index);
    const margin = Math.max(2, tolerance - Math.min(x2 - x1, y2 - y1) / 2);
    const inside = x > x1 - margin && y > y1 - margin && x < x2 + margin && y < y2 + margin;
    return corner || inside ? [{ index, corner, area: corner ? 0 : (x2 - x1) * (y2 - y1) }] : [];
  });
  return targets.sort((a, b) => a.area - b.area)[0];
}

// Returns the marks that only a widget has: resize handles, and the box that is being drawn.
function createEditingMarks(frame, sketchBox = []) {
  const radius = matchMedia("(pointer: coarse)").matches ? 6 : 4; // below HANDLE_RADIUS in frame.py
  const boxes = frame.dragBoxes.filter((_, index) => hasHandle(frame, index));
  const handles = boxes.flatMap(([, , x, y]) => [x - radius, y - radius, x + radius, y + radius]);
  const style = { kind: "rects", stroke: "#1c2026", width: 1.5, dash: [], clip: frame.dragClip };
  const toTenths = (xy) => xy.map((n) => n * 10);
  return [
    { ...style, fill: "#ffffff", xy: toTenths(handles) },
    { ...style, fill: "#ffdf3d40", xy: toTenths(sketchBox) },
  ];
}

function addPointerListeners(canvas, view, send) {
  let press;
  let lastClick;
  const getTolerance = (event) => (event.pointerType === "mouse" ? 8 : 22);
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  function getPosition(event) {
    const { left, top, width } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((n) => (n * view.frame.width) / width);
  }

  // JupyterLab would extend its cell selection and take the keyboard focus.
  canvas.onmousedown = (event) => {
    if (!event.shiftKey || event.button > 0) return;
    event.stopPropagation();
    event.preventDefault();
    canvas.focus({ preventScroll: true });
  };
  canvas.onpointerdown = (event) => {
    if (!view.frame || event.button > 0 || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    const start = getPosition(event);
    const forcesSketch = view.frame.canSketch && event.shiftKey;
    const target = forcesSketch ? undefined : findDragTarget(view.frame, start, getTolerance(event));
    press = { start, last: start, target, moved: false };
    view.pressOffsetY = event.offsetY;
  };
  canvas.onpointermove = (event) => {
    if (!view.frame || !event.isPrimary) return;
    const position = getPosition(event);
    const target = press ? press.target : findDragTarget(view.frame, position, getTolerance(event));
    view.cursor = target ? (target.corner ? "nwse-resize" : "move") : view.frame.canSketch ? "crosshair" : "";
    view.updateCursor();
    if (!press) return event.pointerType === "touch" ? undefined : send({ kind: "hover", at: position });
    press.moved ||= getDistance(position, press.start) > getTolerance(event) / 2; // less is a click
    if (!press.moved || !getDistance(position, press.last)) return;
    const getShift = (origin) => position.map((n, axis) => n - origin[axis]);
    if (target) send({ kind: "drag", index: target.index, corner: target.corner, shift: getShift(press.start) });
    else if (view.frame.canSketch) view.paint([...press.start, ...position]);
    else if (view.frame.isZoomed) send({ kind: "pan", at: press.start, shift: getShift(press.last) });
    press.last = position;
  };
  // pointermove waits for the next animation frame; pointerrawupdate, where supported, does not.
  canvas.addEventListener("pointerrawupdate", (event) => press?.target && canvas.onpointermove(event));
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!press || !event.isPrimary) return;
    const { start, last, target, moved } = press;
    const completed = event.type === "pointerup";
    press = undefined;
    if (moved && target) send({ kind: "drop", index: target.index });
    else if (moved && view.frame.canSketch) {
      view.paint();
      if (completed) send({ kind: "sketch", box: [...start, ...last] });
    } else if (!moved && completed) {
      const tolerance = getTolerance(event);
      const isRecent = lastClick && event.timeStamp - lastClick.time < DOUBLE_CLICK_MS;
      const isDouble = isRecent && getDistance(start, lastClick.start) < tolerance;
      lastClick = isDouble ? undefined : { time: event.timeStamp, start };
      send(isDouble ? { kind: "zoom", factor: 2, at: start } : { kind: "click", at: start, tolerance: tolerance / 2 });
    }
  };
  canvas.onpointerleave = () => send({ kind: "hover", at: null });

  // A touch scrolls the page, unless it starts a drag, a sketch or a pan.
  const preventScroll = (event) => {
    if (press && (press.target || view.frame.canSketch || view.frame.isZoomed)) event.preventDefault();
  };
  canvas.addEventListener("touchstart", preventScroll, { passive: false });
  const handleWheel = (event) => {
    if (!event.ctrlKey || !view.frame?.canZoom) return;
    event.preventDefault();
    const delta = Math.max(-40, Math.min(event.deltaY, 40));
    send({ kind: "zoom", factor: Math.exp(-delta / 100), at: getPosition(event) });
  };
  canvas.addEventListener("wheel", handleWheel, { passive: false });
}

function addKeyListener(canvas, view, send) {
  canvas.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === IME_KEY_CODE) return event.stopPropagation();
    const { key, shiftKey: shift } = event;
    const ctrl = event.ctrlKey || event.metaKey;
    const isPlainEnter = key === "Enter" && !shift && !ctrl;
    const isNavigation = key.startsWith("Arrow") || (!ctrl && /^(Escape|[-+=0])$/.test(key)) || isPlainEnter;
    const isTyping = view.frame?.canType && (ctrl ? key === "z" : /^(Delete|Backspace|.)$/.test(key));
    if (event.altKey || !(isNavigation || isTyping)) return;
    event.preventDefault();
    event.stopPropagation();
    send({ kind: "key", key, shift, ctrl });
  };
}

// A canvas receives text from an input method (IME) only through an EditContext. In a browser
// that has none, the annotation tool's name field is the way to use an IME.
function enableInputMethod(canvas, send, showComposition) {
  if (!window.EditContext || canvas.editContext) return;
  const context = new EditContext();
  Object.assign(canvas, { editContext: context, virtualKeyboardPolicy: "manual" });
  let isComposing = false;
  function commitText() {
    isComposing = false;
    if (context.text) send({ kind: "text", text: context.text });
    context.updateSelection(0, 0);
    context.updateText(0, context.text.length, "");
  }
  context.oncompositionstart = () => {
    isComposing = true;
    const bounds = canvas.getBoundingClientRect(); // these position the IME's candidate window
    context.updateControlBounds(bounds);
    context.updateSelectionBounds(new DOMRect(bounds.left, bounds.bottom, 1, 1));
  };
  context.ontextupdate = () => (isComposing ? showComposition(context.text) : commitText());
  context.oncompositionend = commitText;
}

// JupyterLab's shortcuts are suppressed in a widget, except those that save or run a cell.
// Its selectors match the focused element, so the attribute has no effect on an ancestor.
function suppressLabShortcuts({ target, key, ctrlKey, metaKey, shiftKey }) {
  const ctrl = ctrlKey || metaKey;
  const isForLab = (ctrl && key === "s") || (key === "Enter" && (ctrl || shiftKey));
  target.toggleAttribute("data-lm-suppress-shortcuts", !isForLab);
}

// Returns the client y below which `element` is clipped by the window or a scrolling ancestor.
function getVisibleBottom(element) {
  let bottom = innerHeight;
  for (let node = element.parentElement; node && node !== document.body; node = node.parentElement) {
    if (getComputedStyle(node).overflowY !== "visible") bottom = Math.min(bottom, node.getBoundingClientRect().bottom);
    if (node === document.fullscreenElement) break;
  }
  return bottom;
}

// `viewports` holds the viewport of every visible view of the model, by view element.
function renderView(model, el, viewports) {
  el.classList.add("anchorviz");
  appendElement(el, "style", "", { textContent: STYLE });
  const alert = appendElement(el, "div", "alert", { hidden: true, role: "alert" });
  const canvas = appendElement(appendElement(el, "div", "figure"), "canvas", "", { tabIndex: 0, role: "application" });
  const footer = appendElement(el, "div", "footer");
  const toolbar = appendElement(footer, "span", "toolbar");
  const caption = appendElement(footer, "span", "caption", { ariaLive: "polite" });
  const hint = appendElement(footer, "span", "hint");
  const screenReaderText = appendElement(footer, "span", "screen-reader", { ariaLive: "polite" });
  const floatingCaption = appendElement(el, "div", "floating-caption", { hidden: true, ariaHidden: "true" });
  const send = createSender(model, (text) => Object.assign(alert, { textContent: text, hidden: !text }));
  const getRoot = () => el.closest(".anchorviz-live") ?? el;
  const addTool = (textContent, title, onclick) => appendElement(toolbar, "button", "", { textContent, title, onclick });
  const texts = model.get("texts");
  const zoomOut = addTool("−", texts.zoomOut, () => send({ kind: "zoom", factor: 0.5 }));
  const zoomIn = addTool("+", texts.zoomIn, () => send({ kind: "zoom", factor: 2 }));
  const toggleFullscreen = () => (document.fullscreenElement ? document.exitFullscreen() : getRoot().requestFullscreen());
  addTool(texts.fullScreen, texts.fullScreen, toggleFullscreen).hidden = !document.fullscreenEnabled;
  let images;
  let idleTimer;
  let scale = 1;

  const view = {
    updateCursor() {
      canvas.style.cursor = view.cursor || (view.frame.isClickable ? "pointer" : view.frame.isZoomed ? "grab" : "");
    },
    paint(sketchBox) {
      const { frame } = view;
      const marks = frame.marks.toSpliced(frame.tooltipIndex, 0, ...createEditingMarks(frame, sketchBox));
      paintFrame(canvas, { ...frame, marks }, images, scale);
      setText(caption, frame.caption);
      setText(screenReaderText, frame.tip);
      caption.classList.toggle("failed", frame.failed);
      canvas.ariaLabel = frame.keyHint;
      hint.textContent = canvas.matches(":focus-visible") ? frame.keyHint : frame.hint;
      zoomIn.hidden = zoomOut.hidden = !frame.canZoom;
      zoomOut.disabled = !frame.isZoomed;
      view.updateCursor();
      updateFloatingCaption();
      canvas.dataset.serial = frame.serial;
    },
  };

  // While the explanation of a click is below the visible area, a copy floats over the figure.
  function updateFloatingCaption() {
    const { frame } = view;
    const isRequested = frame?.caption && (frame.isPinned || frame.failed) && getRoot().matches(":focus-within");
    const visibleBottom = isRequested ? getVisibleBottom(el) : Infinity;
    floatingCaption.hidden = !isRequested || caption.getBoundingClientRect().bottom <= visibleBottom;
    if (floatingCaption.hidden) return;
    setText(floatingCaption, frame.caption);
    const height = floatingCaption.offsetHeight;
    const top = visibleBottom - el.getBoundingClientRect().top - height;
    const coversPress = view.pressOffsetY > top - 16 && view.pressOffsetY < top + height;
    floatingCaption.style.top = `${Math.max(0, coversPress ? view.pressOffsetY - height - 24 : top)}px`;
  }

  // The frame and its photos arrive in either order, and decoding is asynchronous: paint a frame
  // only when its own photos are present, and never after a newer frame.
  async function receiveFrame() {
    const frame = JSON.parse(model.get("frame"));
    const photos = model.get("photos");
    if (!frame.photos.every((name) => name in photos)) return;
    const loadedImages = await loadPictures(frame, photos);
    if (view.frame && view.frame.serial >= frame.serial) return;
    [view.frame, images] = [frame, loadedImages];
    view.paint();
    if (frame.canType) enableInputMethod(canvas, send, (text) => (text ? setText(hint, text) : view.paint()));
    clearTimeout(idleTimer);
    if (frame.isDeferred) idleTimer = setTimeout(() => send({ kind: "idle" }), IDLE_DELAY_MS);
  }

  function measureViewport() {
    const isFullscreen = document.fullscreenElement === getRoot();
    scale = isFullscreen ? Math.max(1, Math.min(innerWidth / 1100, innerHeight / 640)) : 1;
    getRoot().style.setProperty("--scale", scale);
    const available = innerHeight - (el.getBoundingClientRect().top - getRoot().getBoundingClientRect().top);
    const height = isFullscreen ? available / scale - 80 : Math.min(available - 208, 620);
    const width = Math.min(el.clientWidth / scale, isFullscreen ? Infinity : 1200) - 10;
    return { width: Math.floor(width), height: Math.round(Math.max(height, 330)), ratio: devicePixelRatio * scale };
  }

  // All views share one frame, so it is laid out for the narrowest of them.
  function updateViewport() {
    const getNarrowest = () => [...viewports.values()].sort((a, b) => a.width - b.width)[0];
    const before = getNarrowest();
    const isCovered = document.fullscreenElement && !document.fullscreenElement.contains(el);
    if (stop.signal.aborted || !el.clientWidth || isCovered) viewports.delete(el);
    else {
      const [previous, current] = [viewports.get(el), measureViewport()];
      const isSameWidth = current.width === previous?.width && current.ratio === previous.ratio;
      if (!isSameWidth || Math.abs(current.height - previous.height) >= 30) viewports.set(el, current);
    }
    const after = getNarrowest();
    if (after && after !== before) send({ kind: "viewport", ...after });
  }

  const sendPing = () => send({ kind: "ping" });
  function handleWidgetEvent(event) {
    if (!getRoot().contains(event.target)) return;
    if (event.type === "keydown") suppressLabShortcuts(event);
    if (event.target !== canvas) sendPing(); // a control does not detect that its kernel has stopped
  }
  const stop = new AbortController();
  const capturing = { capture: true, signal: stop.signal };
  const resizeObserver = new ResizeObserver(() => requestAnimationFrame(updateViewport));
  resizeObserver.observe(el);
  window.addEventListener("resize", updateViewport, capturing); // also fires when the pixel ratio changes
  window.addEventListener("fullscreenchange", updateViewport, capturing);
  window.addEventListener("scroll", updateFloatingCaption, capturing);
  window.addEventListener("pointerdown", handleWidgetEvent, capturing);
  window.addEventListener("keydown", handleWidgetEvent, capturing);
  canvas.onfocus = () => view.frame && view.paint();
  canvas.onblur = updateFloatingCaption; // a new hint could rewrap, and move the page during a click
  addPointerListeners(canvas, view, send);
  addKeyListener(canvas, view, send);
  model.on("change:frame", receiveFrame);
  model.on("change:photos", receiveFrame);
  model.on("comm_live_update", sendPing); // the kernel has restarted or reconnected
  receiveFrame();
  return () => {
    stop.abort();
    resizeObserver.disconnect();
    updateViewport();
  };
}

// anywidget calls this once for each model.
export default () => {
  const viewports = new Map();
  return { render: ({ model, el }) => renderView(model, el, viewports) };
};
