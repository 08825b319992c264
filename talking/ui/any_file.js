// Gradio's audio and image boxes judge a file by the type that the browser guesses from its name, which turns away
// videos, CAF and HEIC. The server reads a file by its content, so here every file gets the type that its box wants.
(() => {
  const kindOf = ({ target }) => ["audio", "image"].find((kind) => target.closest?.(`.takes-${kind}`));
  const retyped = (files, kind) => {
    const transfer = new DataTransfer();
    for (const file of files) transfer.items.add(new File([file], file.name, { type: `${kind}/x-upload` }));
    return transfer;
  };
  const handlers = {
    click: (event, kind) => event.target.matches("input[type=file]") && kind === "audio" && (event.target.accept = ""),
    change: (event, kind) => event.target.files && (event.target.files = retyped(event.target.files, kind).files),
    drop: (event, kind) => Object.defineProperty(event, "dataTransfer", { value: retyped(event.dataTransfer.files, kind) }),
  };
  for (const [name, handle] of Object.entries(handlers)) {
    document.addEventListener(name, (event) => kindOf(event) && handle(event, kindOf(event)), true);
  }
})();
