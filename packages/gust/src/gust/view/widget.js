// A notebook's side of a window: it draws the frames, and sends the mouse and the keys.

function render({ model, el }) {
  const [width, height] = model.get("size");
  const canvas = Object.assign(document.createElement("canvas"), { tabIndex: 0 });
  canvas.style.cssText = `display: block; width: ${width}px; max-width: 100%; aspect-ratio: ${width} / ${height};
    image-rendering: pixelated; touch-action: none`;
  // JupyterLab leaves the keys of such an element alone.
  canvas.dataset.lmSuppressShortcuts = "true";
  const caption = document.createElement("span");
  const stop = Object.assign(document.createElement("button"), { textContent: "Close" });
  stop.style.marginRight = "1em";
  el.append(canvas, stop, caption);

  let drawn = 0;
  async function draw() {
    const { number, data, caption: text } = model.get("frame");
    if (!data) return;
    const picture = await createImageBitmap(new Blob([data]));
    if (number > drawn) {
      drawn = number;
      Object.assign(canvas, { width: picture.width, height: picture.height });
      canvas.getContext("2d").drawImage(picture, 0, 0);
      caption.textContent = text;
    }
    picture.close();
    model.send({ type: "seen", number });
  }
  model.on("change:frame", draw);
  draw();

  canvas.onpointermove = canvas.onpointerup = canvas.onpointerdown = (event) => {
    if (event.type === "pointerdown") {
      canvas.setPointerCapture(event.pointerId);
      canvas.focus();
    }
    const [x, y] = [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
    model.send({ type: "pointer", x, y, buttons: [1, 2, 3].filter((button) => event.buttons & (1 << (button - 1))) });
  };
  const own = (event, message) => {
    event.preventDefault();
    event.stopPropagation();
    if (message) model.send(message);
  };
  // Until it is clicked, the wheel scrolls the notebook.
  canvas.onwheel = (event) => {
    if (document.activeElement === canvas) own(event, { type: "wheel", dy: event.deltaY });
  };
  canvas.onkeydown = (event) => own(event, !event.repeat && { type: "key_down", key: event.key });
  canvas.onkeyup = (event) => own(event, { type: "key_up", key: event.key });
  canvas.oncontextmenu = (event) => own(event);
  canvas.onblur = () => model.send({ type: "blur" });
  stop.onclick = () => model.send({ type: "close" });
  return () => model.off("change:frame", draw);
}

export default { render };
